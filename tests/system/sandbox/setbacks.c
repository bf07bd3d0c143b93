/* What an agent is told, and can get back, when a program does not finish. */
#include "tests/support/stack.h"

Test(setbacks, a_stopped_op_names_what_it_wrote_and_changes_only_logs) {
    Stack *stack = stack_org("{'limits':{'workspaceOutputMaxBytes':1048576}}", NULL);
    Json *results = run_ops(
        stack, python_op("for name in 'kept', 'dated', 'removed': open('output/' + name, 'w').write('old')"),
        python_op(
            "import os\n"
            "open('output/kept', 'w').write('half'); os.utime('output/dated'); os.remove('output/removed')\n"
            "os.symlink('kept', 'output/link'); open('state/cache', 'w'); print(1, file=open('logs/a', "
            "'w'))\n"
            "open('output/holes', 'w').truncate(1 << 40)\n"
            "open('/tmp/flood', 'w'); open('output/zeros', 'wb').write(bytes(2 << 20))"),
        python_op(
            "import os; print(*sorted(os.listdir('output') + os.listdir('state') + os.listdir('logs')),\n"
            "                 open('output/kept').read(), end='')"));
    assert_json(results, "[{},{'reason':'quota_exceeded'},{'result':{'stdout':'a dated kept removed old'}}]");
    const Json *unfinished = json_find(results, "/1/result/unfinished");
    cr_assert(find_match(unfinished, "{'path':'logs/a'}") &&
                  !find_match(unfinished, "{'path':'output/holes'}") &&
                  !find_match(unfinished, "{'path':'output/dated'}"),
              "%s", shown(unfinished));
    const char *id = text_at(find_match(unfinished, "{'path':'output/kept'}"), "/id");
    cr_assert_str_eq(capgate(stack, "artifacts", "get", id).out, "half");
}

Test(setbacks, the_agent_takes_an_unfinished_file_back) {
    Stack *stack = stack_org("{'limits':{'workspaceTmpMaxBytes':1048576}}", NULL);
    Background *runner = stack_background(stack, TEXTS("run"));
    const char *code = "print(1, file=open('output/a', 'w')); open('tmp/b', 'wb').write(bytes(2 << 20))";
    background_send(runner, quoted("%s", python_op(code)));
    const char *id = text_at(background_json(runner), "/result/unfinished/0/id");
    background_send(runner,
                    quoted("{'op':'artifact_write','args':{'path':'output/a','contentRef':'%s'}}", id));
    assert_json(background_json(runner), "{'status':'ok','result':{'size':2}}");
    assert_exit(background_finish(runner, 0), 0);
}

Test(setbacks, exec_says_where_the_files_of_a_timeout_are) {
    Stack *stack = stack_org(NULL, NULL);
    const char *code =
        "import time; print('a,b', file=open('output/part.csv', 'w'), flush=True); time.sleep(300)";
    Ran ran = capgate(stack, "exec", "--timeout", "5s", "--", "/usr/bin/python3", "-S", "-c", code);
    const char *id =
        text_at(capgate(stack, "artifacts", "list", "--kind", "output", "--json").lines, "/0/id");
    assert_mentions(ran.err, format("output/part.csv is kept: capgate artifacts get %s", id));
    cr_assert_str_eq(capgate(stack, "artifacts", "get", id).out, "a,b\n");
}

Test(setbacks, a_wal_database_in_input_gets_a_hint_that_works) {
    const char *folder = scratch_folder();
    const char *make =
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('pragma journal_mode=' + "
        "sys.argv[2])\nc.execute('create table t as select 42'); c.commit(); c.close()";
    assert_exit(run("/usr/bin/python3", "-c", make, format("%s/wal.db", folder), "wal"), 0);
    assert_exit(run("/usr/bin/python3", "-c", make, format("%s/plain.db", folder), "delete"), 0);
    const char *uri = "file:/workspace/input/wal.db?immutable=1";
    const char *names[] = {"input/plain.db", "input/wal.db", uri};
    Texts ops = {0};
    for (size_t i = 0; i < COUNT(names); i++)
        PUSH(test_arena(), &ops,
             quoted("%s", python_op(format("import sqlite3; print(*sqlite3.connect('%s', uri=True)"
                                           ".execute('select * from t'), end='')",
                                           names[i]))));
    Json *results = capgate_with_input(stack_org(NULL, NULL), texts_join(test_arena(), ops, "\n"), "run",
                                       "--in", format("%s/.", folder))
                        .lines;
    assert_json(results, "[{'result':{'stdout':'(42,)','violations':[]}},"
                         "{'result':{'exitCode':1,'violations':[{'name':'input/wal.db'}]}},"
                         "{'result':{'stdout':'(42,)','violations':[]}}]");
    assert_mentions(text_at(results, "/1/result/violations/0/message"), uri);
}
