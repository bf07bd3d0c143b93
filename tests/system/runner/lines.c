/* `capgate run`: the JSON-lines protocol, and files in and out. */
#include "tests/support/sleeper.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

Test(lines, local_refusals_reach_the_ledger_and_the_run_goes_on) {
    Stack *stack = stack_org(NULL, NULL);
    const char *cases[][3] = {
        {"not json", "invalid_request", "capability.denied"},
        {"{'op':'exec_argv','args':{'argv':'ls | wc'}}", "raw_shell_unsupported", "capability.denied"},
        {"{'op':'exec_argv','args':{'argv':['/usr/bin/id']}}", "executable_not_allowed",
         "sandbox.exec.denied"},
        {"{'op':'artifact_read','args':{'path':'/etc/passwd'}}", "path_outside_workspace", "path.denied"},
        {"{'op':'tool_call','args':{'tool':'crm'}}", "op_not_allowed", "capability.denied"},
        {"{'op':'\xff\xfe'}", "invalid_request", "capability.denied"},
        {format("{'op':'artifact_write','args':{'path':'output/a','content':'%0*d'}}", (int)(9 * MIB), 0),
         "too_large", "capability.denied"},
    };
    Texts ops = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        PUSH(test_arena(), &ops, cases[i][0]);
    PUSH(test_arena(), &ops, LIST_OP);
    Json *results = stack_run(stack, ops);
    Json *events = stack_events(stack, text_at(results, "/0/runId"));
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_json(json_at(results, i), "{'status':'denied','reason':'%s','eventType':'%s'}", cases[i][1],
                    cases[i][2]);
        cr_assert(find_match(events, "{'type':'%s','opId':'%s','reason':'%s'}", cases[i][2],
                             text_at(json_at(results, i), "/id"), cases[i][1]),
                  "case %zu is not in %s", i, shown(events));
    }
    assert_json(json_at(results, COUNT(cases)), "{'status':'ok'}");
}

Test(lines, takes_a_file_as_an_editor_saves_it) {
    Ran ran = capgate_with_input(stack_org(NULL, NULL),
                                 quoted("\xef\xbb\xbf" LIST_OP "\r\n\r\n  \r\n" LIST_OP), "run");
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'status':'ok'},{'status':'ok'}]");
}

Test(lines, parallel_ops_overlap_and_print_in_order) {
    Stack *stack = stack_org(NULL, NULL);
    const char *first = sleeper_code(), *second = sleeper_code();
    Background *runner = stack_background(stack, TEXTS("run", "--parallel", "3"));
    background_send(runner, python_op(first));
    background_send(runner, quoted("{'id':'quick','op':'artifact_list','args':{}}"));
    background_send(runner, python_op(second));
    assert_eventually(sleeper_is_running(first) && sleeper_is_running(second));
    stack_await_event(stack, "{'type':'sandbox.exec.finished','opId':'quick'}");
    Ran ran = background_finish(runner, SIGINT);
    assert_exit(ran, 128 + SIGINT);
    assert_json(ran.lines, "[{'status':'cancelled'},{'id':'quick','status':'ok'},{'status':'cancelled'}]");
    cr_assert(!sleeper_is_running(first) && !sleeper_is_running(second));
    assert_json(capgate(stack, "runs", "--json").lines, "[{'state':'cancelled'}]");
}

Test(lines, files_and_folders_go_in_and_come_out) {
    Stack *stack = stack_org(NULL, NULL);
    const char *home = scratch_folder(), *out = format("%s/new/out", scratch_folder());
    const char *name = "Q3 résumé 報告 🐢 50%+1.txt";
    write_file(home, format("data/deep/%s", name), "żółw");
    write_file(home, "flat/empty", "");
    cr_assert_eq(symlink(write_file(home, "private", "no"), format("%s/data/link", home)), 0);
    cr_assert_eq(chmod(write_file(home, "tool", "#!"), 0755), 0);
    const char *copy = python_op("import os, shutil; os.mkdir('output/bare')\n"
                                 "shutil.copytree('input', 'output/copy', True, copy_function=shutil.copy)");
    Ran ran = capgate_with_input(stack, copy, "run", "--in", format("%s/data/", home), "--in",
                                 format("%s/flat/.", home), "--in", format("%s/tool", home), "--out", out);
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'status':'ok','result':{'exitCode':0}}]");
    assert_mentions(ran.err, "output/copy/data/link: it is a link that is not relative");
    cr_assert_str_eq(read_file(format("%s/copy/data/deep/%s", out, name)), "żółw");
    cr_assert_str_eq(read_file(format("%s/copy/empty", out)), "");
    cr_assert_eq(access(format("%s/copy/tool", out), X_OK), 0);
    cr_assert(!file_exists(format("%s/copy/data/link", out)));
    cr_assert_eq(rmdir(format("%s/bare", out)), 0);

    const char *elsewhere = scratch_folder(), *linked = scratch_folder();
    cr_assert_eq(symlink(elsewhere, format("%s/copy", linked)), 0);
    ran = capgate(stack, "run", "--from-run", text_at(ran.lines, "/0/runId"), "--out", linked);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "a link or a file is in the way");
    cr_assert(!file_exists(format("%s/tool", elsewhere)));
}

Test(lines, small_files_go_in_many_to_a_commit_and_keep_their_levels) {
    Stack *stack = stack_org(NULL, NULL);
    const char *plain = scratch_folder(), *secret = scratch_folder();
    for (int i = 0; i < 300; i++)
        write_file(i % 100 ? plain : secret, format("%d/%d", i % 7, i), format("%d", i));
    write_file(plain, "large", format("%040000d", 0));
    const char *check =
        python_op("import glob, os\nprint(os.path.getsize('input/large'),"
                  " sum(open(p).read() == os.path.basename(p) for p in glob.glob('input/*/*')))");
    Ran ran = capgate_with_input(stack, check, "run", "--in", format("%s/.", plain), "--in-sensitive",
                                 format("%s/.", secret));
    assert_json(ran.lines, "[{'result':{'stdout':'40000 300\\n'}}]");
    cr_assert_str_eq(
        stack_sql(
            stack,
            format("select workspace_version, workspace_files, sensitive_files from runs where id = '%s'",
                   text_at(ran.lines, "/0/runId"))),
        "4|308|3");
}

Test(lines, mistakes_on_the_command_line_claim_no_run) {
    Stack *stack = stack_org(NULL, NULL);
    const char *home = scratch_folder();
    const char *one = write_file(home, "a/same.csv", "1"), *two = write_file(home, "b/same.csv", "2");
    Ran ran = capgate(stack, "run", "--in", one, "--in", two);
    assert_exit(ran, 2);
    assert_mentions(ran.err, "would both be input/same.csv");
    ran = capgate(stack, "run", "--in", format("%s/absent", home));
    assert_exit(ran, 1);
    assert_mentions(ran.err, "absent: No such file");
    assert_exit(capgate(stack, "run", "--out", format("%s/below", one)), 1);
    assert_exit(capgate(stack, "run", "--parallel", "0"), 2);
    assert_exit(capgate(stack, "exec", "--network", "of", "--", "/usr/bin/true"), 2);
    assert_exit(capgate(stack, "exec"), 2);
    assert_mentions(capgate(stack, "run", "--resume", "run_none").err, "cannot resume run_none");
    assert_mentions(capgate(stack, "run", "--specialist", "other").err, "no runner for");
    cr_assert_eq(json_count(capgate(stack, "runs", "--json").lines), 0);
}

Test(lines, the_flags_of_a_run_reach_the_gateway) {
    Stack *stack = stack_org("{'sandboxModes':['workspace-write','read-only']}", NULL);
    Ran ran = capgate_with_input(
        stack, quoted("{'op':'artifact_write','args':{'path':'output/a','content':''}}"), "run",
        "--on-behalf-of", "--ana ü", "--correlation-id", "ticket-7", "--sandbox-mode", "read-only",
        "--in-sensitive", write_file(scratch_folder(), "pay.csv", "1"));
    assert_json(ran.lines, "[{'reason':'path_not_writable'}]");
    assert_json(
        capgate(stack, "runs", "--json").lines,
        "[{'state':'finished','onBehalfOf':'--ana ü','correlationId':'ticket-7','sandboxMode':'read-only'}]");
    cr_assert(find_match(capgate(stack, "artifacts", "--json").lines,
                         "{'path':'input/pay.csv','redactionLevel':'sensitive'}"));
}
