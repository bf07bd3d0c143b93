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
