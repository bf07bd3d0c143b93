/* What one org can take of a gateway's memory and of its places for running ops. */
#include "tests/support/visitor.h"
#include "tests/system/tools/rig.h"

TestSuite(memory, .timeout = 600);

static const char *op_of_zeros(size_t count) {
    AUTO_BUFFER Buffer op = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&op, quoted("{'op':'tool_call','args':{'tool':'any','input':{'rows':[0"));
    while (--count > 0)
        buffer_append_text(&op, ",0");
    buffer_append_text(&op, "]}}}");
    return buffer_take(&op, test_arena()).data;
}

typedef struct {
    const Agent *agent;
    const char *op;
    size_t taken;
    size_t turned_away;
} Senders;

static void send_once(void *context) {
    Senders *senders = context;
    const Remote *remote = &senders->agent->runner->remote;
    HttpCall call = {"POST", format("%s/v1/runs/%s/ops?waitMs=0", remote->url, senders->agent->run),
                     .body = bytes_of(senders->op), .timeout_ms = 5 * MINUTE_MS, .reach = REACH_PRIVATE};
    HttpReply reply;
    assert_ok(http_send(remote->client, test_arena(), &call, &reply));
    cr_assert(reply.status == 200 || reply.status == 429, "%s", reply.body.data);
    ++*(reply.status == 200 ? &senders->taken : &senders->turned_away);
}

static void send_at_once(Senders *senders, size_t count) {
    TaskGroup group = {0};
    while (count-- > 0)
        task_group_spawn(test_loop(), &group, send_once, senders);
    task_group_wait(test_loop(), &group);
}

static Agent *agent_with_any_input(Stack *stack, const char *vendor) {
    apply_tools(
        stack,
        tool_at("any", format("%s/hold/on", vendor),
                "{'timeoutMs':300000,'input':{'type':'object','properties':{'rows':{'type':'array'}}}}"));
    return agent_start(stack);
}

Test(memory, an_org_past_its_share_is_turned_away_and_another_is_served) {
    const char *vendor = mock_start("replies", CANARY, NO_FLAGS);
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=32M"));
    Agent *loud = agent_with_any_input(stack, vendor),
          *quiet = agent_with_any_input(stack_add_org(stack, "quiet"), vendor);
    Json *refused = agent_op(loud, op_of_zeros(500000));
    assert_json(refused, "{'status':'denied','reason':'too_large'}");
    assert_mentions(text_at(refused, "/message"), "500006 values");

    const char *op = op_of_zeros(40000);
    Senders senders = {loud, op};
    while (senders.turned_away == 0 && senders.taken < 20)
        send_at_once(&senders, 1);
    cr_assert_eq(senders.turned_away, 1);
    cr_assert_gt(senders.taken, 1);
    assert_json(agent_op(loud, "{'op':'artifact_write','args':{'path':'output/small','content':'a'}}"), "{'status':'ok'}");
    assert_json(agent_send(quiet, "large", op), "{'status':'running'}");
    mock_get(vendor, "/hold/off");
    assert_json(agent_await(quiet, "large"), "{'status':'ok'}");
    Visitor *monitor = visitor_person(stack, NULL);
    assert_eventually(mentions(visit_get(monitor, "/metrics").text, "capgate_memory_claimed_bytes 0\n"));
    assert_json(agent_op(loud, op), "{'status':'ok'}");
}

Test(memory, ops_that_arrive_together_do_not_pass_the_limit_on_running_ops) {
    const char *vendor = mock_start("replies", CANARY, NO_FLAGS);
    Agent *agent = agent_with_any_input(stack_private(TEXTS("--gateway-flag=--running-ops-max=5")), vendor);
    Senders senders = {agent, op_of_zeros(1)};
    send_at_once(&senders, 40);
    cr_assert_eq(senders.taken, 4);
    mock_get(vendor, "/hold/off");
}
