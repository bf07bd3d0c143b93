#include "tests/support/approvals.h"

#include <signal.h>

static void kill_gateway(void *stack) {
    stack_signal(stack, "gateway", SIGKILL);
    stack_lapse_leases(stack);
}

/* Holds the next transaction that makes this change just before it, so that the kill lands on that very step.
 */
static void stall(const Stack *stack, const char *change, const char *table, const char *condition) {
    stack_sql(stack,
              format("create or replace function stall() returns trigger language plpgsql as $$ begin "
                     "if nextval('stalls') = 1 then perform pg_sleep(60); end if; return new; end $$;"
                     "create sequence stalls; grant all on stalls to public;"
                     "create trigger stall before %s on %s for each row when (%s) execute function stall()",
                     change, table, condition));
}

static void kill_stalled(void *context) {
    const Stack *stack = context;
    const char *sleepers = "from pg_stat_activity where wait_event = 'PgSleep'";
    assert_eventually(text_equal(stack_sql(stack, format("select count(*) %s", sleepers)), "1"));
    kill_gateway(context);
    stack_sql(stack, format("select pg_terminate_backend(pid) %s", sleepers));
}

/* Starts the kill, which happens while the caller makes the request that stalls. */
static void kill_during(TaskGroup *group, Stack *stack, const char *change, const char *table,
                        const char *condition) {
    stall(stack, change, table, condition);
    task_group_spawn(test_loop(), group, kill_stalled, stack);
}

static void recover(TaskGroup *group, const Stack *stack) {
    task_group_wait(test_loop(), group);
    stack_sql(stack, "drop function stall cascade; drop sequence stalls");
    assert_eventually(capgate(stack, "approvals", "list").exit_code == 0);
}

Test(crashes, the_gateway_is_killed_at_each_step_and_the_write_happens_once) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, REFUND_RULE("'count':2"));
    Agent *agent = agent_start(stack);
    Person *first = person_new(stack, "first", TEXTS("expert")),
           *second = person_new(stack, "second", TEXTS("expert"));
    TaskGroup group = {0};

    kill_during(&group, stack, "insert", "approvals", "true");
    const char *id = ask_approval(agent, "refund", refund_op(1));
    recover(&group, stack);

    kill_during(&group, stack, "insert", "approval_votes", "true");
    assert_json(cast_vote(first, id, "approve", NULL), "{'problem':'unavailable'}");
    recover(&group, stack);
    assert_json(cast_vote(first, id, "approve", NULL), "{'approversNeeded':1}");

    kill_during(&group, stack, "update", "ops", "new.approved");
    assert_json(cast_vote(second, id, "approve", NULL), "{'problem':'unavailable'}");
    recover(&group, stack);
    assert_json(capgate(stack, "approvals", "list").lines, "[{'id':'%s','approversNeeded':1}]", id);

    kill_during(&group, stack, "update", "ops", "new.status = 'running'");
    cast_vote(second, id, "approve", NULL);
    recover(&group, stack);
    assert_json(agent_await(agent, "refund"), "{'status':'ok'}");
    cr_assert_eq(json_count(vendor->requests), 1);

    /* Once the write has left, nobody can know, so it is not sent again. */
    id = ask_approval(agent, "doubtful", refund_op(2));
    *vendor = (Receiver){vendor->url, vendor->requests, .on_request = kill_gateway, .context = stack};
    cast_vote(first, id, "approve", NULL);
    cast_vote(second, id, "approve", NULL);
    assert_json(agent_await(agent, "doubtful"), "{'status':'failed','reason':'outcome_unknown'}");
    cr_assert_eq(json_count(vendor->requests), 2);
    stack_await_event(stack, "{'reason':'outcome_unknown'}");
    static const char *const types[] = {"approval.requested", "approval.endorsed", "approval.approved",
                                        "tool.started"};
    const Json *events = stack_events(stack, agent->run);
    for (size_t i = 0; i < COUNT(types); i++)
        cr_assert_eq(count_matches(events, "{'type':'%s','opId':'refund'}", types[i]), 1, "%s", types[i]);
}

Test(crashes, everything_restarts_and_another_gateway_takes_the_approval) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = receiver_start(), *hook = receiver_start();
    apply_with_tools(stack, vendor, NULL, REFUND_RULE(""));
    assert_exit(capgate(stack, "webhook", "set", "hook", "--url", hook->url, "--allow-private-address"), 0);
    hook->answers = TEXTS("503");
    Agent *agent = agent_start(stack);
    const char *id = ask_approval(agent, "refund", refund_op(1));
    assert_eventually(json_count(hook->requests) > 0);
    stack_stop(stack, SIGTERM);
    stack_start(stack, (Texts){0});

    Stack *other = stack_second_gateway(stack, (Texts){0});
    assert_json(capgate(other, "approvals", "list").lines, "[{'id':'%s'}]", id);
    assert_exit(capgate(other, "approvals", "approve", id), 0);
    assert_json(agent_await(agent, "refund"), "{'status':'ok','approvalId':'%s'}", id);
    cr_assert_eq(json_count(vendor->requests), 1);
    assert_eventually(json_matches(capgate(stack, "webhook", "list").lines, json("[{'waiting':0}]")));
    cr_assert_eq(count_matches(hook->requests, "{'body':{'type':'approval.requested'}}"), 2);
    cr_assert_eq(count_matches(hook->requests, "{'body':{'type':'approval.approved'}}"), 1);
}
