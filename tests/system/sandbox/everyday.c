/* What everyday use expects of roots, inherited state, pipes, output and file names, through the whole stack.
 */
#include "tests/support/agent.h"

#define COUNT_AUTHORITIES \
    ("import os, ssl; print(len(ssl.create_default_context().get_ca_certs()), " \
     "len(os.listdir('/etc/ssl/certs')))")

Test(everyday, the_root_has_what_programs_assume) {
    Stack *stack =
        stack_org("{'allowedExecutables':['/usr/bin/python3','/usr/bin/awk','/usr/bin/wc']}", NULL);
    Json *results = run_ops(
        stack, python_op("import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))"),
        "{'op':'exec_argv','args':{'argv':['/usr/bin/awk','BEGIN{print 6*7}']}}",
        "{'op':'exec_argv','args':{'argv':['/usr/bin/wc','-m'],'stdin':'żółw'}}",
        python_op(COUNT_AUTHORITIES),
        python_op("import getpass, os, pty, sys; print(sys.executable, getpass.getuser(), "
                  "os.isatty(pty.openpty()[1]))"),
        python_op("import asyncio, time; asyncio.run(asyncio.to_thread(time.sleep, 0.1)); print('back')"));
    const char *expected[] = {"[1, 2]\n",
                              "42\n",
                              "4\n",
                              run("env", "-i", "/usr/bin/python3", "-c", COUNT_AUTHORITIES).out,
                              "/usr/bin/python3 sandbox True\n",
                              "back\n"};
    for (size_t i = 0; i < COUNT(expected); i++) {
        assert_json(json_at(results, i), "{'status':'ok','result':{'exitCode':0,'violations':[]}}");
        cr_assert_str_eq(text_at(json_at(results, i), "/result/stdout"), expected[i]);
    }
}

Test(everyday, three_failures_are_three_results) {
    Stack *stack = stack_org("{'allowedExecutables':['/usr/bin/false','/usr/bin/no-such-program']}", NULL);
    Json *results = run_ops(stack, "{'op':'exec_argv','args':{'argv':['/usr/bin/false']}}",
                            "{'op':'exec_argv','args':{'argv':['/usr/bin/no-such-program']}}");
    assert_json(json_at(results, 0), "{'status':'ok','result':{'exitCode':1}}");
    assert_json(json_at(results, 1), "{'reason':'executable_not_found'}");
    Json *unbuilt = run_op(stack_org("{'runtimePaths':['/opt/no-such-folder']}", NULL), TRUE_OP);
    assert_json(unbuilt, "{'status':'failed','reason':'sandbox_unavailable'}");
    assert_mentions(text_at(unbuilt, "/message"), "/opt/no-such-folder");
}

#define NAME "output/Q3 résumé 報告 🐢 50%+1.txt"

Test(everyday, names_and_bytes_stay_as_they_are) {
    Stack *stack = stack_org(
        "{'allowedExecutables':['/usr/bin/python3','/usr/bin/cat','/usr/bin/find','/usr/bin/true']}", NULL);
    Json *results = run_ops(stack, "{'op':'artifact_write','args':{'path':'" NAME "','content':'żółw'}}",
                            LIST_OP, TRUE_OP, LIST_OP, "{'op':'artifact_read','args':{'path':'" NAME "'}}",
                            "{'op':'exec_argv','args':{'argv':['/usr/bin/cat','" NAME "']}}",
                            "{'op':'exec_argv','args':{'argv':['/usr/bin/find','output','-print0']}}",
                            python_op("import os; os.write(1, b'caf\\xe9 \\xff')"));
    cr_assert_str_eq(text_at(results, "/1/result/entries/0/path"), NAME);
    cr_assert(json_same(json_find(results, "/1/result"), json_find(results, "/3/result")));
    cr_assert_str_eq(text_at(results, "/4/result/content"), "żółw");
    cr_assert_str_eq(text_at(results, "/5/result/stdout"), "żółw");
    cr_assert(bytes_equal(json_bytes(json_find(results, "/6/result/stdout")), BYTES("output\0" NAME "\0")));
    cr_assert(find_match(stack_events(stack, text_at(results, "/6/runId")),
                         "{'type':'sandbox.exec.finished','opId':'%s'}", text_at(results, "/6/id")));
    assert_json(json_at(results, 7),
                "{'result':{'stdout':'caf\uFFFD \uFFFD'},'artifacts':[{'contentHash':'%s'}]}",
                hash_text(hash_of(BYTES("caf\xe9 \xff"))).text);
}

Test(everyday, a_repository_lasts_from_op_to_op) {
    skip_unless(file_exists("/usr/bin/git"), "git");
    Stack *stack = stack_org("{'allowedExecutables':['/usr/bin/git']}", NULL);
    Json *results =
        run_ops(stack, "{'op':'exec_argv','args':{'argv':['/usr/bin/git','init','output/r']}}",
                "{'op':'artifact_write','args':{'path':'output/r/a','content':'a'}}",
                "{'op':'exec_argv','args':{'argv':['/usr/bin/git','add','a'],'cwd':'output/r'}}",
                "{'op':'exec_argv','args':{'argv':['/usr/bin/git','status','-s'],'cwd':'output/r'}}");
    assert_json(json_at(results, 3), "{'status':'ok','result':{'stdout':'A  a\\n'}}");
}

Test(everyday, twenty_ops_that_nobody_waits_for_all_finish) {
    Agent *agent = agent_start(stack_org("{'allowedExecutables':['/usr/bin/sleep']}", NULL));
    for (int i = 0; i < 20; i++)
        agent_send(agent, format("op-%d", i), "{'op':'exec_argv','args':{'argv':['/usr/bin/sleep','1.5']}}");
    for (int i = 0; i < 20; i++)
        assert_json(agent_await(agent, format("op-%d", i)), "{'status':'ok','result':{'exitCode':0}}");
}
