/* Runs that continue one another share rows. Each must still keep, and lose, only its own files. */
#include "tests/support/agent.h"

enum { RUNS = 7, STEADY_FILES = 12 };

static const char *files_of(const Agent *agent, const char *run_id) {
    return shown(
        json_get(agent_call(agent, "GET", format("/v1/runs/%s/files?entries=all", run_id), NULL), "files"));
}

static const char *rows_of(const Stack *stack, const char *what) {
    return stack_sql(stack, format("SELECT %s FROM workspace_files WHERE org = '%s'", what, stack->org));
}

static void write_in(const Agent *agent, const char *id, const char *path, const char *content) {
    assert_json(
        agent_op(agent, format("{'id':'%s','op':'artifact_write','args':{'path':'%s','content':'%s'}}", id,
                               path, content)),
        "{'status':'ok'}");
}

Test(lines, runs_that_share_files_are_erased_one_by_one_in_any_order) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *runs[RUNS], *files[RUNS];
    for (int i = 0; i < STEADY_FILES; i++)
        agent_upload(agent, format("input/%d", i), "", "steady");
    for (int i = 0; i < RUNS; i++) {
        /* The fifth branches off from a run that has been continued already. */
        int source = i == 4 ? 1 : i - 1;
        if (i > 0) {
            const char *before = rows_of(stack, "count(*)");
            agent_claim(agent, format("'fromRun':'%s'", runs[source]));
            cr_assert_str_eq(files_of(agent, agent->run), files[source]);
            cr_assert_eq(text_equal(rows_of(stack, "count(*)"), before), i != 4);
        }
        runs[i] = agent->run;
        write_in(agent, "shared", "output/shared", format("of %d", i));
        write_in(agent, "own", format("output/%d", i), format("only %d", i));
        agent_call(agent, "POST", "/finish", NULL);
        files[i] = files_of(agent, runs[i]);
    }

    assert_exit(capgate(stack, "retention", "erase", runs[2], "own"), 0);
    cr_assert(!mentions(files_of(agent, runs[2]), "output/2") &&
              mentions(files_of(agent, runs[2]), "output/1"));
    files[2] = files_of(agent, runs[2]);
    static const int order[RUNS] = {0, 5, 3, 6, 2, 4, 1};
    for (int i = 0; i < RUNS; i++) {
        assert_exit(capgate(stack, "retention", "erase", runs[order[i]]), 0);
        files[order[i]] = "[]";
        assert_json(agent_claim(agent, format("'fromRun':'%s'", runs[order[i]])), "{'problem':'erased'}");
        for (int j = 0; j < RUNS; j++)
            cr_assert_str_eq(files_of(agent, runs[j]), files[j], "run %d, once run %d is erased", j,
                             order[i]);
        if (order[i] == 3)
            cr_assert_str_eq(rows_of(stack, "count(*) FILTER (WHERE path = 'output/3')"), "0");
    }
    cr_assert_str_eq(rows_of(stack, "count(*)"), "0");
}

static void link_in(const Agent *agent, const char *id, const char *path, const char *target) {
    agent_send(agent, id, python_op(format("import os; os.symlink('%s', '%s')", target, path)));
    assert_json(agent_await(agent, id), "{'status':'ok','result':{'exitCode':0}}");
}

Test(lines, erasing_an_op_removes_the_links_that_it_made_in_that_run) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *first = agent->run;
    link_in(agent, "link", "output/inherited", "of-the-first-run");
    agent_call(agent, "POST", "/finish", NULL);
    agent_claim(agent, format("'fromRun':'%s'", first));
    link_in(agent, "link", "output/secret", "a-home-address");
    link_in(agent, "other", "output/other", "of-another-op");
    agent_call(agent, "POST", "/finish", NULL);

    assert_exit(capgate(stack, "retention", "erase", agent->run, "link", "--keep-contents"), 0);
    cr_assert_str_eq(rows_of(stack, "count(*) FILTER (WHERE target = 'a-home-address')"), "0");
    assert_mentions(files_of(agent, agent->run), "of-the-first-run");
    assert_mentions(files_of(agent, agent->run), "of-another-op");
    assert_mentions(files_of(agent, first), "of-the-first-run");
    stack_await_event(stack, "{'type':'admin.erased','opId':'link'}");
    assert_exit(capgate(stack, "retention", "erase", agent->run, "other"), 0);
    cr_assert(!mentions(files_of(agent, agent->run), "of-another-op"));
}

Test(lines, erasing_files_that_a_run_only_inherited_is_an_event) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/file", "", "inherited");
    agent_call(agent, "POST", "/finish", NULL);
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    agent_call(agent, "POST", "/finish", NULL);
    assert_exit(capgate(stack, "retention", "erase", agent->run), 0);
    stack_await_event(stack, "{'type':'admin.erased','runId':'%s'}", agent->run);
}
