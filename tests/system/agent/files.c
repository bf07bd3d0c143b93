/* An agent's home, and what of the workspace it sees. The agent is a Python that the test drives from
 * outside. */
#include "tests/support/approvals.h"
#include "tests/support/seat.h"
#include "tests/support/sleeper.h"

#include <fcntl.h>

TestSuite(files, .fini = supervised_finish);

#define MANIFEST(mode) \
    "{'allowedOps':['artifact_read','artifact_write','artifact_list','exec_argv','session_step']," \
    "'allowedExecutables':['/usr/bin/python3','/usr/bin/true'],'helperExecutables':['/usr/bin']," \
    "'sandboxModes':['" mode "']}"
#define POLICY(more) \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','artifact_list'" \
    "," \
    "'exec_argv','session_step']}}" more "]}"
#define STEP(action) "{'op':'session_step','args':{'sessionId':'agent','action':'" action "'}}"
#define RUN_SHELL "import os, sys; os.execl(\\\"/usr/bin/bash\\\", \\\"bash\\\", \\\"-ec\\\", sys.argv[1])"
#define SH(script, more) \
    "{'op':'exec_argv','args':{'argv':['/usr/bin/python3','-c','" RUN_SHELL "','" script "']" more "}}"
#define IN_SESSION ",'sessionId':'other'"
#define OK "{'status':'ok'}"
#define PRIVATE "{'status':'denied','reason':'path_outside_workspace'}"
#define MISSING "{'problem':'not_found'}"
#define TALK "state/.agent/talk"

static const char *puppet_pid;

static const char *start_op(const char *mark, bool own_tools) {
    const char *op = python_op(format("import os, errno # %s\n"
                                      "os.chdir('/workspace')\n"
                                      "def put(path, text): open(path, 'w').write(text)\n"
                                      "def seen(): return ' '.join(sorted(os.path.join(at, name)[2:]\n"
                                      "    for at, _, names in os.walk('.') for name in names))\n"
                                      "os.mkfifo('/tmp/reply'); os.mkfifo('/tmp/order')\n"
                                      "while True:\n"
                                      "    it = ''\n"
                                      "    try: exec(open('/tmp/order').read())\n"
                                      "    except OSError as error: it = errno.errorcode[error.errno]\n"
                                      "    except Exception as error: it = repr(error)\n"
                                      "    put('/tmp/reply', str(it))",
                                      mark));
    return with_each_replaced(op, "\"argv\"",
                              format("'sessionId':'agent','background':true,'agent':{'ownTools':%s},'argv'",
                                     own_tools ? "true" : "false"));
}

static void find_puppet(const char *mark) {
    puppet_pid = sleeper_pid(mark);
    assert_eventually(file_exists(format("/proc/%s/root/tmp/order", puppet_pid)));
}

static Json *start(const Agent *runner, bool own_tools) {
    const char *mark = new_id(test_arena(), "puppet");
    Json *line = agent_op(runner, start_op(mark, own_tools));
    assert_json(line, OK);
    find_puppet(mark);
    return line;
}

/* The code must leave this in `it`, or fail with this errno. */
static void agent_does(const char *code, const char *expected) {
    assert_ok(file_write_at(AT_FDCWD, format("/proc/%s/root/tmp/order", puppet_pid), bytes_of(code)));
    const char *reply = read_file(format("/proc/%s/root/tmp/reply", puppet_pid));
    cr_assert(text_equal(reply, expected), "%s gave \"%s\", not \"%s\"", code, reply, expected);
}

static void exchange(const Agent *runner) {
    Json *line = agent_op(runner, STEP("list"));
    assert_json(line, OK);
    cr_assert(!mentions(shown(line), "state/.agent"), "%s", shown(line));
}

static void continue_run(Agent *runner, bool ends) {
    if (ends)
        assert_json(agent_call(runner, "POST", "/finish", NULL), "{'state':'finished'}");
    const char *earlier = runner->run;
    assert_json(agent_claim(runner, format("'fromRun':'%s'", earlier)), "{'fromRun':'%s'}", earlier);
}

static Json *file_op(const Agent *runner, const char *kind, const char *path, const char *more) {
    return agent_op(runner, format("{'op':'artifact_%s','args':{'path':'%s'%s}}", kind, path, more));
}

static Json *receipt_of(const Agent *runner, const Json *line) {
    return person_call(person_new(runner->stack, new_id(test_arena(), "expert"), TEXTS("expert")), "GET",
                       format("/v1/runs/%s/ops/%s/receipt", runner->run, text_at(line, "/id")), NULL);
}

Test(files, an_agent_has_only_its_home_and_keeps_it) {
    Stack *stack = stack_org(MANIFEST("read-only"),
                             POLICY(",{'id':'payroll','effect':'deny','when':{'path':'input/payroll'}},"
                                    "{'id':'secret','effect':'deny','when':{'redactionLevel':'sensitive'}}"));
    Agent *runner = agent_start(stack);
    agent_upload(runner, "input/payroll", "", "1");
    assert_json(agent_op(runner, TRUE_OP), "{'status':'denied','ruleId':'payroll'}");
    assert_json(agent_op(runner, start_op("", true)), "{'status':'denied','ruleId':'payroll'}");
    agent_upload(runner, "input/secret", "&redactionLevel=sensitive", "2");
    start(runner, false);
    agent_does("it = seen()", "");
    for (const char *const *path = (const char *[]){"input", "output", "logs", "state", NULL}; *path; path++)
        agent_does(format("put('%s/new', '')", *path), "EROFS");

    agent_does("import sqlite3, socket, fcntl\n"
               "os.chdir('state/.agent'); put('talk', 'hello'); os.symlink('/usr/bin/true', 'link')\n"
               "db = sqlite3.connect('db', isolation_level=None); db.execute('pragma journal_mode=wal')\n"
               "db.execute('create table t (n)'); db.execute('insert into t values (1)')\n"
               "lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n"
               "server = socket.socket(socket.AF_UNIX); server.bind('socket'); server.listen()",
               "");
    exchange(runner);
    agent_upload(runner, "input/later", "", "3");
    exchange(runner);
    agent_does("socket.socket(socket.AF_UNIX).connect('socket'); db.execute('insert into t values (2)')", "");
    agent_does("fcntl.flock(open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)", "EAGAIN");
    agent_does("it = os.listdir('/workspace/input')", "[]");
    assert_json(agent_op(runner, STEP("close")), OK);

    /* The first copies the workspace's rows, and the second shares them. */
    for (int ends = 0; ends < 2; ends++) {
        continue_run(runner, ends);
        Json *receipt = receipt_of(runner, start(runner, false));
        cr_assert(find_match(json_get(receipt, "inputs"), "{'path':'" TALK "'}"), "%s", shown(receipt));
        cr_assert_not(mentions(shown(json_get(receipt, "inputs")), "input/"));
        agent_does(
            "import sqlite3; os.chdir('state/.agent'); db = sqlite3.connect('db')\n"
            "it = open('talk').read(), os.readlink('link'), db.execute('select sum(n) from t').fetchone()",
            "('hello', '/usr/bin/true', (3,))");
        agent_does(
            "os.makedirs('old/inner', exist_ok=True); os.rename('old', 'new' + str(len(os.listdir())))", "");
        assert_json(agent_op(runner, STEP("close")), OK);
    }
    agent_claim(runner, NULL);
    start(runner, false);
    agent_does("it = seen()", "");
}

static void assert_programs_miss_the_home(const Agent *runner) {
    static const char *const ops[][2] = {
        {SH("ls -A state; rm -rf state/* state/.[!.]*", ""), SH("mkdir state/.agent; echo x >" TALK, "")},
        {SH("ls -A state; rm -rf state/* state/.[!.]*", IN_SESSION),
         SH("ln -s ../output state/.agent", IN_SESSION)},
    };
    for (size_t i = 0; i < COUNT(ops); i++) {
        assert_json(file_op(runner, "write", "state/.agents", ",'content':''"), OK);
        assert_json(agent_op(runner, ops[i][0]),
                    "{'status':'ok','result':{'exitCode':0,'stdout':'.agents\\n'}}");
        assert_json(agent_op(runner, ops[i][1]),
                    "{'status':'ok','result':{'exitCode':0,'violations':[{'name':'state/.agent',"
                    "'reason':'path_not_writable'}]}}");
    }
    assert_json(agent_op(runner, "{'op':'session_step','args':{'action':'close'" IN_SESSION "}}"), OK);
}

Test(files, nobody_else_reaches_the_home) {
    Stack *stack = stack_org(
        MANIFEST("workspace-write"),
        POLICY(",{'id':'talk','effect':'deny','when':{'executable':'/usr/bin/true','path':'**/talk'}}"));
    Agent *runner = agent_start(stack);
    assert_programs_miss_the_home(runner);
    assert_json(agent_upload(runner, TALK, "", "x"), "{'problem':'path_outside_workspace'}");
    start(runner, false);
    agent_does("it = seen(); put('" TALK "', 'hello')", "");
    exchange(runner);

    assert_programs_miss_the_home(runner);
    assert_json(agent_op(runner, SH("ln -s ../state output/up; ln -s /workspace/" TALK " output/link", "")),
                OK);
    Texts paths = TEXTS(TALK, "/workspace/state/./.agent//talk", "state/.agent", "output/up/.agent/talk",
                        "output/link");
    for (size_t i = 0; i < paths.count; i++) {
        assert_json(file_op(runner, "read", paths.items[i], ""), PRIVATE);
        assert_json(file_op(runner, "list", paths.items[i], ""), PRIVATE);
        assert_json(file_op(runner, "write", paths.items[i], ",'content':'x'"), PRIVATE);
    }
    assert_json(file_op(runner, "write", "output/up/.agent.txt", ",'content':'x'"), OK);
    const char *listed = shown(file_op(runner, "list", "state", ",'depth':5"));
    cr_assert(mentions(listed, "state/.agent.txt") && !mentions(listed, "talk"), "%s", listed);
    assert_json(agent_call(runner, "DELETE", "/files?path=" TALK, NULL),
                "{'problem':'path_outside_workspace'}");
    assert_json(
        agent_call(runner, "POST", "/files", quoted("{'files':[{'path':'state/.agent','deleted':true}]}")),
        "{'problem':'path_outside_workspace'}");

    Texts listings =
        TEXTS("/files?entries=all", "/files/changes?since=0", format("/v1/artifacts?runId=%s", runner->run));
    for (size_t i = 0; i < listings.count; i++) {
        listed = shown(agent_call(runner, "GET", listings.items[i], NULL));
        cr_assert(mentions(listed, "state/.agent.txt") && !mentions(listed, "\"" TALK "\""), "%s", listed);
    }
    assert_json(agent_call(runner, "GET", "/files/content?path=" TALK, NULL), MISSING);
    assert_json(
        agent_call(runner, "POST", "/files/content", quoted("{'paths':['" TALK "','state/.agent.txt']}")),
        "{'files':[{'path':'state/.agent.txt'}]}");

    Person *auditor = person_new(stack, "auditor", TEXTS("auditor"));
    Json *artifacts = json_get(
        person_call(auditor, "GET", format("/v1/artifacts?runId=%s", runner->run), NULL), "artifacts");
    const char *talk =
        text_at(find_match(artifacts, "{'path':'" TALK "','redactionLevel':'sensitive'}"), "/id");
    const char *other = text_at(find_match(artifacts, "{'path':'state/.agent.txt'}"), "/id");
    assert_json(file_op(runner, "write", "output/copy", format(",'contentRef':'%s'", other)), OK);
    assert_json(file_op(runner, "write", "output/copy", format(",'contentRef':'%s'", talk)),
                "{'status':'failed','reason':'not_found'}");
    assert_json(agent_call(runner, "GET", format("/v1/artifacts/%s/content", talk), NULL), MISSING);
    assert_json(person_call(auditor, "GET", format("/v1/artifacts/%s/content", talk), NULL),
                "{'problem':'forbidden'}");
    assert_json(
        person_call(auditor, "GET", format("/v1/runs/%s/files/content?path=" TALK, runner->run), NULL),
        "{'problem':'forbidden'}");
    assert_mentions(person_runs(person_new(stack, "expert", TEXTS("expert")), "artifacts", "get", talk).out,
                    "hello");
    stack_await_event(stack, "{'type':'artifact.read','artifacts':[{'id':'%s'}]}", talk);

    exchange(runner);
    agent_does("it = seen(), open('" TALK "').read()", "('" TALK "', 'hello')");
    assert_json(file_op(runner, "write", "output/talk", ",'content':''"), OK);
    assert_json(agent_op(runner, TRUE_OP), "{'status':'denied','ruleId':'talk'}");
}

Test(files, own_tools_bring_the_workspace_and_a_sensitive_home_marks_nobody_else) {
    Stack *stack =
        stack_org(MANIFEST("workspace-write"), POLICY(",{'id':'secret','effect':'deny','when':{'executable':'"
                                                      "/usr/bin/true','redactionLevel':'sensitive'}}"));
    Agent *runner = agent_start(stack);
    agent_upload(runner, "input/a", "", "1");
    start(runner, true);
    agent_does("put('output/b', '2'); put('state/c', '3'); put('" TALK "', 'hello')", "");
    agent_does("os.rename('state/.agent', 'state/elsewhere')", "EBUSY");
    exchange(runner);
    assert_json(agent_op(runner, SH("cat output/b state/c; ls -A state; echo 4 >output/d", "")),
                "{'result':{'stdout':'23c\\n'}}");
    agent_upload(runner, "input/secret", "&redactionLevel=sensitive", "5");
    exchange(runner);
    agent_does("it = seen(); put('" TALK "', open('input/secret').read())",
               "input/a input/secret output/b output/d " TALK " state/c");
    exchange(runner);
    assert_json(agent_op(runner, TRUE_OP), "{'status':'denied','ruleId':'secret'}");
    agent_call(runner, "DELETE", "/files?path=input/secret", NULL);
    assert_json(agent_op(runner, TRUE_OP), OK);

    /* A closing that conflicts still keeps the conversation. */
    agent_does("put('output/b', 'mine'); put('" TALK "', 'goodbye')", "");
    agent_upload(runner, "output/b", "", "theirs");
    cr_assert_eq(capgate(stack, "sessions", "close", runner->run, "agent").exit_code, 0);
    assert_json(stack_await_event(stack, "{'type':'session.closed'}"), "{'notMerged':'workspace_conflict'}");
    continue_run(runner, true);
    Json *line = start(runner, false);
    agent_does("it = seen(), open('" TALK "').read()", "('" TALK "', 'goodbye')");
    cr_assert_str_eq(
        stack_sql(stack, format("SELECT reads_sensitive FROM ops WHERE id = '%s'", text_at(line, "/id"))),
        "t");
}

Test(files, an_approved_agent_writes_only_its_home_where_programs_write_nothing_and_erasing_takes_it) {
    Stack *stack = stack_org(MANIFEST("artifact-write"),
                             POLICY(",{'id':'ask','effect':'require_approval','when':{'session':true}}"));
    Agent *runner = agent_start(stack);
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    agent_upload(runner, "state/deep/a", "", "1");
    const char *mark = new_id(test_arena(), "puppet");
    cast_vote(expert, ask_approval(runner, "start", start_op(mark, true)), "approve", NULL);
    assert_json(agent_await(runner, "start"), OK);
    find_puppet(mark);
    agent_does("put('state/b', '')", "EROFS");
    agent_does("put('" TALK "', 'hello')", "");
    agent_upload(runner, "state/other/b", "", "2");
    cast_vote(expert, ask_approval(runner, "list", STEP("list")), "approve", NULL);
    assert_json(agent_await(runner, "list"), OK);
    agent_does("it = seen()", TALK " state/deep/a state/other/b");
    assert_json(agent_op(runner, STEP("close")), OK);

    const char *earlier = runner->run, *files = format("/v1/runs/%s/files", earlier);
    continue_run(runner, true);
    const char *later_files = format("/v1/runs/%s/files", runner->run);
    assert_mentions(shown(person_call(expert, "GET", files, NULL)), TALK);
    assert_json(person_call(person_new(stack, "admin", TEXTS("admin")), "POST", "/v1/erasures",
                            format("{'runId':'%s','contents':true,'files':false}", earlier)),
                "{'artifactsErased':1}");
    assert_json(person_call(expert, "GET", files, NULL),
                "{'files':[{'path':'state/deep/a'},{'path':'state/other/b'}]}");
    assert_mentions(shown(person_call(expert, "GET", later_files, NULL)), TALK);

    agent_claim(runner, format("'fromRun':'%s'", earlier));
    mark = new_id(test_arena(), "puppet");
    cast_vote(expert, ask_approval(runner, "again", start_op(mark, true)), "approve", NULL);
    assert_json(agent_await(runner, "again"), OK);
    find_puppet(mark);
    agent_does("it = seen()", "state/deep/a state/other/b");
}

Test(files, the_home_is_writable_and_kept_without_root) {
    Supervised *rig = supervised_start((Texts){0}, true);
    rig->grant.mode = SANDBOX_READ_ONLY;
    for (int round = 0; round < 2; round++) {
        const char *code = gate_code("", "import os; open('talk', 'a').write(str(os.access('..', os.W_OK)))");
        Seat *seat = seat_at(rig, "agent");
        seat->terms.agent = true;
        Json *op = PYTHON(code);
        json_set_object(json_get(op, "args"), "agent");
        const char *id = seat_start(seat, op);
        gate_open(code, 1);
        seat_run(
            seat,
            json("{'op':'session_step','args':{'action':'wait','processId':'%s','timeoutMs':180000}}", id));
        assert_ok(seat_step(seat, json("{'op':'session_step','args':{'action':'close'}}")).outcome);
    }
    cr_assert_str_eq(supervised_file(rig, TALK), "FalseFalse");
}
