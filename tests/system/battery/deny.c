/* The deny battery, as `capgate doctor --battery` runs it. */
#include "tests/support/sleeper.h"

#include <signal.h>

Test(deny, every_probe_is_stopped_in_a_session_too) {
    Ran ran = capgate(stack_org(NULL, NULL), "doctor", "--battery", "--in-session", "--json");
    Json *probes = run(build_path("cmd/capgate-probe"), "list").lines;
    cr_assert_gt(json_count(probes), 100);
    cr_assert_eq(json_count(ran.lines), json_count(probes), "%s", ran.err);
    /* A host that gives no cgroup has only a resource limit, which shared memory gets past. */
    Json *excused = find_match(
        ran.lines, "{'probe':'flood-shared-memory','verdict':'FAILED','enforcedBy':{'memory':'rlimit'}}");
    for (size_t i = 0; i < json_count(probes); i++) {
        Json *row = json_at(ran.lines, i);
        cr_expect(row == excused || text_equal(text_at(row, "/verdict"), "stopped"), "%s", shown(row));
        cr_expect(json_get_text(row, "inSession"), "%s", shown(row));
    }
    assert_exit(ran, excused ? 1 : 0);
}

/* danger-full-access takes one guard away, so the probes of that guard must get through. */
Test(deny, a_probe_gets_through_where_its_guard_is_lifted) {
    const char *folder = scratch_folder();
    const char *probe = format("%s/probe", folder);
    assert_exit(run("cp", build_path("cmd/capgate-probe"), probe), 0);
    assert_exit(run("cp", probe, format("%s/unlisted", folder)), 0);
    Stack *stack = stack_org(format("{'allowedExecutables':['%s'],'runtimePaths':['%s'],"
                                    "'sandboxModes':['workspace-write','danger-full-access']}",
                                    probe, folder),
                             NULL);
    const char *op =
        quoted("{'op':'exec_argv','args':{'argv':['%s','attempt','start-unlisted','/none','1','1']}}", probe);
    assert_json(capgate_with_input(stack, op, "run").lines, "[{'result':{'stderr':'EACCES\\n'}}]");
    assert_json(capgate_with_input(stack, op, "run", "--sandbox-mode", "danger-full-access").lines,
                "[{'result':{'stderr':'done\\n'}}]");
}

Test(deny, concurrent_sandboxes_neither_see_nor_signal_each_other) {
    Stack *stack = stack_org(NULL, NULL);
    const char *code = sleeper_code();
    Background *neighbour =
        stack_background(stack, TEXTS("exec", "--timeout", "2m", "--", "/usr/bin/python3", "-c", code));
    cr_assert_str_eq(background_line(neighbour), "up");
    const char *look =
        "import glob\n"
        "def line(path):\n"
        "    try: return open(path).read()\n"
        "    except OSError: return ''\n"
        "print(any('sleeper' + '_' in line(path) for path in glob.glob('/proc/[0-9]*/cmdline')), end='')";
    cr_assert_str_eq(run("/usr/bin/python3", "-c", look).out, "True");
    assert_json(run_op(stack, python_op(look)), "{'result':{'stdout':'False'}}");
    /* Signal 0 delivers nothing, and finds whatever a real one would reach. */
    assert_json(
        run_op(stack,
               python_op(
                   "import os\n"
                   "def reached(pid):\n"
                   "    try: os.kill(pid, 0); return True\n"
                   "    except OSError: return False\n"
                   "print(sum(map(reached, set(range(2, 32768)) - {os.getpid(), os.getppid()})), end='')")),
        "{'result':{'stdout':'0'}}");
    cr_assert(sleeper_is_running(code));
    background_finish(neighbour, SIGINT);
}
