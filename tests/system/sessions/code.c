/* exec_code, through the whole stack. */
#include "tests/support/code.h"
#include "tests/support/approvals.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define OPS "'allowedOps':['artifact_read','artifact_write','exec_argv','exec_code','session_step']"
#define ENDED "{'status':'failed','reason':'interpreter_ended'}"

static Agent *agent;

static Stack *start(const char *manifest, const char *policy) {
    Stack *stack = stack_org(format("{" OPS "%s}", manifest), policy);
    agent = agent_start(stack);
    return stack;
}

static Json *step(const char *code, const char *more) {
    return agent_op(agent, code_op(code, more));
}

static Json *result_of(const char *code) {
    Json *line = step(code, NULL);
    assert_json(line, "{'status':'ok','result':{'violations':[]}}");
    return json_get(line, "result");
}

static void assert_value(const char *code, const char *value) {
    Json *result = result_of(code);
    assert_json(result, "{'error':null}");
    cr_assert(text_equal(json_get_text(result, "value"), value), "%s gave %s", code, shown(result));
}

Test(code, it_behaves_as_a_notebook_does) {
    start(",'redactPatterns':['email','card']", NULL);
    assert_json(result_of("x = 20\nprint('żółw')"),
                "{'stdout':'żółw\\n','stderr':'','value':null,'error':null,'images':[]}");
    const TextPair values[] = {
        {"x += 1\nx * 2", "42"},
        {"_ + 1", "43"},
        {"'a'  # shown;", "'a'"},
        {"'é';", NULL},
        {"", NULL},
        {"if x:\r\n    x\r\n", NULL},
        {"[name for name in dir() if name[0] != '_'], __name__", "(['x'], '__main__')"},
        {"import asyncio\nqueue = asyncio.Queue()\nawait queue.put(5)", NULL},
        {"await queue.get()", "5"},
        {"asyncio.run(asyncio.sleep(0, 6))", "6"},
        {"import multiprocessing\ndef double(n): return 2 * n\n"
         "with multiprocessing.Pool(2) as pool: doubled = pool.map(double, [1, 2])\ndoubled",
         "[2, 4]"},
        {"import inspect; inspect.getsource(double)", "'def double(n): return 2 * n\\n'"},
        {"import os; child = os.fork()", NULL},
        {"os.waitpid(child, 0)[1]", "0"},
        {"import sys; exit()", NULL},
        {"sys.stdin.read()", "''"},
        {"\n    if x:\n        x = 4\n    x\n  ", "4"},
        {"\uFEFFx", "4"},
        {"class Marked:\n    def _repr_markdown_(self): return '# Sales'\nMarked()", "# Sales"},
        {"'card\\n4242424242424242'", "'card\\n[redacted:card]'"},
        {"sys.stdout.close()", NULL}, /* which the steps below must not notice */
    };
    for (size_t i = 0; i < COUNT(values); i++)
        assert_value(values[i].key, values[i].value);
    assert_value(format("len('%0*d')", 900000, 0), "900000");

    assert_json(
        result_of("import ctypes, subprocess\nprint('one')\nsubprocess.run('cat', input=b'two\\n')\n"
                  "ctypes.CDLL(None).printf(b'three\\n')\nos.write(2, b'caf\\xe9')\nprint('four', end='')"),
        "{'stdout':'one\\ntwo\\nthree\\nfour','stderr':'caf\uFFFD'}");
    assert_json(result_of("display(1, 'b')"), "{'stdout':'1\\n\\'b\\'\\n'}");

    /* What a thread prints between steps comes with the next, and another op's module can be imported. */
    const char *later = "import threading, time\ndef later():\n"
                        "    while not os.path.exists('/tmp/go'): time.sleep(0.01)\n"
                        "    print('late')\nthread = threading.Thread(target=later); thread.start()";
    assert_json(result_of(later), "{'stdout':''}");
    assert_json(agent_op(agent, "{'op':'exec_argv','args':{'argv':['/usr/bin/python3','-c',"
                                "'open(\\'/tmp/go\\',\\'w\\')'],'sessionId':'default'}}"),
                "{'result':{'exitCode':0,'stdout':''}}");
    agent_op(agent, "{'op':'artifact_write','args':{'path':'output/helper.py','content':'N = 7'}}");
    assert_json(
        result_of(
            "thread.join(); os.chdir('output'); import helper; open('made', 'w').write('hi'); helper.N"),
        "{'stdout':'late\\n','value':'7'}");
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'output/made'}}"),
                "{'result':{'content':'hi'}}");

    const char *value = text_at(step("list(range(10**5))", "'maxOutputBytes':200"), "/result/value");
    cr_assert(strlen(value) <= 200 && text_starts_with(value, "[0, 1,") && text_ends_with(value, "99999]") &&
                  mentions(value, "left out"),
              "%s", value);
    for (int most = 200; most < 240; most += 10) {
        value =
            text_at(step("['ana@example.com'] * 100", format("'maxOutputBytes':%d", most)), "/result/value");
        cr_assert(mentions(value, "[redacted:email]") && !mentions(value, "'a") && !mentions(value, "m'"),
                  "%s", value);
    }
    cr_assert(!mentions(shown(result_of("raise ValueError('ana@example.com')")), "ana@"));
    assert_json(step("x", "'sessionId':'other'"), "{'result':{'error':{'name':'NameError'}}}");
}

Test(code, an_error_has_its_traceback_and_loses_nothing) {
    start("", NULL);
    assert_value("def half(n):\n    raise ValueError(n)", NULL);
    Json *result = result_of("kept = 1\nprint('before')\nresult = half('odd')");
    assert_json(result, "{'stdout':'before\\n','value':null,'error':{'name':'ValueError','message':'odd'}}");
    const char *traceback = text_at(result, "/error/traceback");
    cr_assert(text_starts_with(traceback,
                               "Traceback (most recent call last):\n  File \"<step 2>\", line 3, in "
                               "<module>\n    result = half('odd')\n"),
              "%s", traceback);
    assert_mentions(traceback,
                    "  File \"<step 1>\", line 2, in half\n    raise ValueError(n)\nValueError: odd\n");

    const char *failures[][3] = {
        {"kept = 2\nif", "SyntaxError", "line 2"},
        {"%matplotlib inline", "SyntaxError", "plain Python"},
        {"input()", "EOFError", "input()"},
        {"import sys; sys.exit(3)", "SystemExit", "SystemExit: 3"},
        {"def f(): f()\nf()", "RecursionError", "repeated"},
        {"class A:\n    def __repr__(self): return 1 / 0\nA()", "ZeroDivisionError", "__repr__"},
        {"try: display(A())\nexcept Exception as e: raise KeyError('\\ud800') from e", "KeyError",
         "direct cause"},
        {"raise SyntaxError('odd', ('file', 1, 1, 5))", "SyntaxError", "SyntaxError: odd"},
        {"class Table:\n    def __eq__(self, other): raise ValueError\nsys.exit(Table())", "SystemExit",
         "Table"},
        {"import asyncio\nawait asyncio.sleep('x')", "TypeError", "last):\n  File \"<step"},
    };
    for (size_t i = 0; i < COUNT(failures); i++) {
        result = result_of(failures[i][0]);
        assert_json(result, "{'error':{'name':'%s'}}", failures[i][1]);
        assert_mentions(text_at(result, "/error/traceback"), failures[i][2]);
        cr_assert(!mentions(shown(result), "<stdin>"), "%s", shown(result));
    }
    assert_value("kept", "1");

    Json *line = step("open('chart.png', 'w')", NULL);
    assert_json(line,
                "{'result':{'error':{'name':'OSError'},'violations':[{'reason':'path_not_writable'}]}}");
    assert_mentions(text_at(line, "/result/violations/0/message"), "/workspace/output");
    assert_value("'\"error\":{ Read-only file system'", "'\"error\":{ Read-only file system'");
}

/* Code that gives the interpreter's process a name, and what finds that process on this host. */
static const char *naming(const char *name) {
    return format("import ctypes; ctypes.CDLL(None).prctl(15, b'%s')\n", name);
}

static pid_t process_named(const char *name) {
    Texts pids = entries_of("/proc");
    for (size_t i = 0; i < pids.count; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        Bytes comm;
        if (succeeded(file_read(arena, text_format(arena, "/proc/%s/comm", pids.items[i]), KIB, &comm)) &&
            bytes_is(bytes_trim(comm), name))
            return (pid_t)strtol(pids.items[i], NULL, 10);
    }
    return 0;
}

static void assert_new_interpreter(void) {
    Json *result = result_of("kept = 'kept' in dir(); kept");
    assert_json(result, "{'value':'False','newInterpreter':true}");
    assert_mentions(text_at(result, "/stderr"), "earlier variables are gone");
}

Test(code, an_interrupt_keeps_the_variables_and_their_loss_is_never_silent) {
    start("", NULL);
    assert_value("import asyncio, os, signal, time; kept = 1", NULL);
    const char *endless[] = {"time.sleep(1000)", "await asyncio.sleep(1000)"};
    for (size_t i = 0; i < COUNT(endless); i++) {
        Json *line = step(endless[i], "'timeoutMs':300");
        assert_json(line, "{'status':'timeout','result':{'error':{'name':'KeyboardInterrupt'}}}");
        assert_mentions(text_at(line, "/message"), "variables are kept");
    }
    const char *name = random_hex(test_arena(), 7);
    agent_send(agent, "long",
               code_op(format("kept = 2\n%stime.sleep(1000)", naming(name)), "'timeoutMs':900000"));
    pid_t pid = 0;
    assert_eventually((pid = process_named(name)));
    agent_call(agent, "POST", "/ops/long/cancel", NULL);
    assert_json(agent_await(agent, "long"), "{'status':'cancelled'}");
    assert_value("kept", "2");

    assert_value("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]);", NULL);
    Json *line = step("time.sleep(1000)", "'timeoutMs':300");
    assert_json(line, "{'status':'timeout','result':{'interpreterEnded':true}}");
    assert_mentions(text_at(line, "/message"), "variables are gone");
    cr_assert_eq(process_named(name), 0);
    assert_new_interpreter();

    line = step("import os; print('last words'); os._exit(7)", NULL);
    assert_json(line, ENDED);
    assert_json(line, "{'result':{'stdout':'last words\\n'}}");
    assert_mentions(text_at(line, "/message"), "exited with code 7. Its variables are gone");
    assert_new_interpreter();

    assert_json(result_of(naming(name)), "{'stderr':''}");
    cr_assert((pid = process_named(name)) && kill(pid, SIGKILL) == 0);
    assert_eventually(!process_named(name));
    line = step("print('ran')", NULL);
    assert_json(line, ENDED);
    assert_mentions(text_at(line, "/message"), "this code was not run");
    assert_new_interpreter();
}

Test(code, an_answer_that_breaks_its_bounds_costs_the_interpreter) {
    start("", NULL);
    const char *answering = "import os, stat, time\n"
                            "def is_socket(fd): return os.path.exists(f'/proc/self/fd/{fd}') and "
                            "stat.S_ISSOCK(os.fstat(fd).st_mode)\n"
                            "with open(next(filter(is_socket, range(3, 20))), 'w', closefd=False) as "
                            "channel: print(%s, file=channel)\n"
                            "time.sleep(1000)";
    const char *answers[] = {
        "'not JSON'",
        "'{\"violations\":[]}'",
        "'{\"value\":\"%s\"}' % ('v' * 101)",
        "'{\"images\":[{\"mimeType\":\"image/png\",\"data\":\"PHN2Zz4=\"}]}'",
        "'x' * 20_000_000",
    };
    for (size_t i = 0; i < COUNT(answers); i++) {
        Json *line = step(format(answering, answers[i]), "'maxOutputBytes':100");
        assert_json(line, ENDED);
        assert_json(line, "{'result':{'value':null,'images':[],'interpreterEnded':true}}");
    }
    assert_json(step(format(answering, "'{\"value\":\"%s\"}' % ('v' * 100)"), "'maxOutputBytes':100"),
                "{'status':'ok'}");
    Json *line = step(format(answering, "'{\"interpreterEnded\":true}'"), "'sessionId':'other'");
    assert_json(line, "{'status':'ok'}");
    cr_assert_null(json_find(line, "/result/interpreterEnded"));
}

Test(code, images_are_bounded_in_number_and_size) {
    start("", NULL);
    assert_value("class Picture:\n    def __init__(self, size): self.size = size\n"
                 "    def _repr_png_(self): return b'\\x89PNG\\r\\n'.ljust(self.size, b'\\0')\nPicture;",
                 NULL);
    assert_json(result_of("Picture(6)"),
                "{'images':[{'mimeType':'image/png','data':'iVBORw0K'}],'stderr':''}");
    Json *result = result_of("display(*[Picture(6)] * 10)");
    cr_assert_eq(json_count(json_get(result, "images")), 8);
    assert_mentions(text_at(result, "/stderr"), "2 of the images were left out");
    result = result_of("display(Picture(4 << 20), Picture(6))");
    cr_assert_eq(json_count(json_get(result, "images")), 1);
    cr_assert_gt(strlen(text_at(result, "/images/0/data")), 4 * MIB);
    assert_mentions(text_at(result, "/stderr"), "1 of the images were left out");
    assert_json(result_of("Picture"), "{'images':[],'stderr':''}");
}

Test(code, the_manifest_gives_the_interpreter_and_rules_see_it_start) {
    const char *folder = scratch_folder(), *python = format("%s/env/bin/python", folder);
    assert_exit(run("/usr/bin/python3", "-m", "venv", "--without-pip", format("%s/env", folder)), 0);
    Stack *stack = start(
        format(",'allowedExecutables':['/usr/bin/true','%s','/usr/bin/python3'],'runtimePaths':['%s/env']",
               python, folder),
        "{'rules':[{'id':'programs','effect':'allow','when':{'op':['exec_argv']}},"
        "{'id':'system','effect':'require_approval','when':{'op':['exec_argv'],'executable':['/usr/bin/"
        "python3']}}]}");
    assert_value("import sys; sys.executable", format("'%s'", python));
    assert_json(step("1", "'interpreter':'/usr/bin/true'"), "{'status':'denied','reason':'invalid_request'}");
    assert_json(step("1", "'interpreter':'/opt/python3'"),
                "{'status':'denied','reason':'executable_not_allowed'}");

    Person *ops = person_new(stack, "ops", TEXTS("expert"));
    const char *code = "import sys\nsys.executable";
    const char *id =
        ask_approval(agent, "own", code_op(code, "'interpreter':'/usr/bin/python3','sessionId':'own'"));
    assert_mentions(person_runs(ops, "approvals", "show", id).out, "| sys.executable\n");
    cast_vote(ops, id, "approve", "{}");
    assert_json(agent_await(agent, "own"), "{'status':'ok','result':{'value':'\\'/usr/bin/python3\\''}}");
    Json *line = step(code, "'sessionId':'own'");
    assert_json(line, "{'status':'failed','reason':'conflict'}");
    assert_mentions(text_at(line, "/message"), "interpreter is /usr/bin/python3");

    start(",'allowedExecutables':['/usr/bin/true','/usr/bin/python3-config']", NULL);
    line = step("1", NULL);
    assert_json(line, "{'status':'denied','reason':'executable_not_allowed'}");
    assert_mentions(text_at(line, "/message"), "allowedExecutables has no Python");
}
