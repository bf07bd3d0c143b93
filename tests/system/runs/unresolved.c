#include "tests/support/visitor.h"
#include "tests/system/runs/common.h"

Test(unresolved, resolving_ops_between_pages_skips_none) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *const ids[] = {"a", "b", "c"};
    for (size_t i = 0; i < 3; i++) {
        agent_send(agent, ids[i], write_op("output/a", "1"));
        assert_json(agent_await(agent, ids[i]), "{'status':'ok'}");
    }
    /* One time for all three: now_ms() by itself is read anew for each row, in no fixed order. */
    stack_sql(
        stack,
        format("update ops set status = 'failed', reason = 'outcome_unknown', ended_at = (select now_ms())"
               " where run_id = '%s'",
               agent->run));
    Visitor *admin = visitor_admin(stack);
    const char *cursor = NULL;
    for (size_t i = 0; i < 3; i++) {
        Json *page = answer_with(
            visit_get(admin, "/v1/unresolved-ops?limit=1%s", cursor ? format("&cursor=%s", cursor) : ""),
            200);
        assert_json(page, "{'ops':[{'id':'%s'}]}", ids[i]);
        cursor = json_get_text(page, "nextCursor");
        cr_assert_eq(cursor != NULL, i < 2);
        /* The first stays, so that starting over would show. */
        if (i == 1)
            stack_sql(stack, format("update ops set resolution = 'happened' where run_id = '%s' and id = 'b'",
                                    agent->run));
    }
}

/* During an upgrade, a gateway of 1.0.0 trusts its copy of a run's ops while the run's row has one version.
 */
Test(unresolved, a_change_to_an_op_alone_gives_its_runs_row_a_new_version) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    agent_send(agent, "a", LIST_OP);
    assert_json(agent_await(agent, "a"), "{'status':'ok'}");
    stack_sql(stack,
              format("update ops set status = 'failed', reason = 'outcome_unknown' where run_id = '%s'",
                     agent->run));
    const char *version = format("select xmin from runs where id = '%s'", agent->run);
    const char *before = stack_sql(stack, version);
    const char *path = format("/v1/runs/%s/ops/a/resolve", agent->run);
    answer_with(visit_post(visitor_admin(stack), path, "{'outcome':'happened'}"), 200);
    cr_assert_str_neq(stack_sql(stack, version), before);
}
