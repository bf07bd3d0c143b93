/* What one org can take of a gateway's memory and of its places for running ops. */
#include "tests/support/visitor.h"
#include "tests/system/tools/rig.h"

static const char *zeros(size_t count) {
    AUTO_BUFFER Buffer list = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&list, "[0");
    while (--count > 0)
        buffer_append_text(&list, ",0");
    buffer_append_text(&list, "]");
    return buffer_take(&list, test_arena()).data;
}

static const char *op_of_zeros(size_t count) {
    return quoted("{'op':'tool_call','args':{'tool':'any','input':{'rows':%s}}}", zeros(count));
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
    assert_json(agent_op(loud, "{'op':'artifact_write','args':{'path':'output/small','content':'a'}}"),
                "{'status':'ok'}");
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

static const char *text_of_zeros(int amount, size_t count) {
    return format("{'profile':'site','method':'POST','path':'/say/00',"
                  "'body':'{\\\"amount\\\":%d,\\\"rows\\\":%s}'}",
                  amount, zeros(count));
}

Test(memory, json_in_a_text_body_is_claimed_too_and_is_in_doubt_if_it_cannot_be) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=32M"));
    apply_tools(stack, profile_at("site", mock_start("replies", CANARY, NO_FLAGS),
                                  "{'profile':{'methods':['POST']}}"));
    stack_apply(stack, "{'allowedOps':['http_request'],'allowedExecutables':[],'allowedTools':['site']}",
                "{'rules':[{'id':'all','effect':'allow','when':{'op':['http_request']}},"
                "{'id':'large','effect':'deny','when':{'input':{'/amount':{'gt':100}}}}]}");
    Agent *agent = agent_start(stack);
    assert_json(request(agent, text_of_zeros(5, 40000)), "{'status':'ok'}");
    assert_json(request(agent, text_of_zeros(500, 40000)), "{'status':'denied','ruleId':'large'}");
    Json *line = request(agent, text_of_zeros(5, 750000));
    assert_json(line, "{'status':'denied','ruleId':'large'}");
}

static int64_t claimed_bytes(Visitor *monitor) {
    const char *name = "\ncapgate_memory_claimed_bytes ";
    return (int64_t)strtod(strstr(visit_get(monitor, "/metrics").text, name) + strlen(name), NULL);
}

static HttpStream *open_as(const Agent *agent, const char *path, HttpCall call) {
    const Remote *remote = &agent->runner->remote;
    call.url = format("%s/v1/runs/%s%s", remote->url, agent->run, path);
    call.timeout_ms = 5 * MINUTE_MS;
    call.reach = REACH_PRIVATE;
    HttpStream *stream = NULL;
    assert_ok(http_open(remote->client, test_arena(), &call, &stream));
    return stream;
}

Test(memory, results_that_nobody_reads_stay_within_the_budget) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=64M"));
    stack_apply(stack, "{}", NULL);
    Agent *agent = agent_start(stack);
    const char *op = python_op("print('\\1' * 1000000)");
    agent_send(agent, "loud", op);
    assert_json(agent_await(agent, "loud"), "{'status':'ok'}");
    HttpStream *unread[10];
    for (size_t i = 0; i < COUNT(unread); i++) {
        unread[i] = open_as(agent, "/ops?id=loud", (HttpCall){"POST", .body = bytes_of(quoted("%s", op))});
        HttpReply head;
        assert_ok(http_await_reply(unread[i], &head));
        cr_assert_eq(head.status, 200);
    }
    cr_assert_lt(claimed_bytes(visitor_person(stack, NULL)), 64 * MIB);
    /* Neither is refused, which would say that it did nothing. */
    assert_json(agent_send(agent, "loud", op), "{'id':'loud','status':'running'}");
    assert_json(agent_call(agent, "POST", "/ops/loud/cancel", NULL), "{'id':'loud','status':'running'}");
    for (size_t i = 0; i < COUNT(unread); i++)
        http_close(&unread[i]);
    assert_json(agent_await(agent, "loud"), "{'status':'ok'}");
}

Test(memory, transfers_that_stall_are_counted) {
    Stack *stack = stack_private(NO_FLAGS);
    stack_apply(stack, "{}", NULL);
    Agent *agent = agent_start(stack);
    Visitor *monitor = visitor_person(stack, NULL);
    const char *large = zeros(12 * MIB);
    assert_json(agent_upload(agent, "input/large", "", large), "{'path':'input/large'}");
    const int64_t uploads[] = {200 * KIB, 0};
    for (size_t i = 0; i <= COUNT(uploads); i++) {
        assert_eventually(claimed_bytes(monitor) == 0);
        AUTO_HTTP_STREAM HttpStream *stream =
            i < COUNT(uploads) ? open_as(agent, "/files?path=input/slow",
                                         (HttpCall){"PUT", .upload = true, .upload_size = uploads[i]})
                               : open_as(agent, "/files/content?path=input/large", (HttpCall){"GET"});
        if (i < COUNT(uploads))
            assert_ok(http_write(stream, (Bytes){large, 100 * KIB}));
        assert_eventually(claimed_bytes(monitor) >= 200 * KIB);
    }
}

static Json *post_deep_files(const Agent *agent, int count, bool apart) {
    const char *deep = "";
    for (int i = 0; i < 500; i++)
        deep = format("%s/d", deep);
    AUTO_BUFFER Buffer files = buffer_new(BUFFER_ROOMY);
    for (int i = 0; i < count; i++)
        buffer_append_text(&files, format("%s{'path':'input/%d%s/%d','contentBase64':''}", i ? "," : "",
                                          apart ? i : 0, deep, i));
    return agent_call(agent, "POST", "/files",
                      quoted("{'files':[%s]}", buffer_take(&files, test_arena()).data));
}

Test(memory, the_folders_on_the_way_to_uploaded_files_are_claimed) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=32M"));
    stack_apply(stack, "{}", NULL);
    Agent *agent = agent_start(stack);
    Json *refused = post_deep_files(agent, 100, true);
    assert_json(refused, "{'problem':'too_large'}");
    cr_assert_eq(json_count(json_get(post_deep_files(agent, 100, false), "artifacts")), 100);
}

Test(memory, repeats_of_a_keyed_write_take_turns_with_its_result) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=16M"));
    apply_tools(
        stack,
        tool_at("pay", format("%s/rows/1000000", mock_start("replies", CANARY, NO_FLAGS)),
                "{'effect':'write','idempotencyKey':'{n}','timeoutMs':300000,'request':{'method':'POST'},"
                "'input':{'type':'object','properties':{'n':{'type':'string'}},'required':['n']}}"));
    Senders senders = {agent_start(stack), quoted("%s", tool_op("pay", "{'n':'1'}"))};
    assert_json(agent_op(senders.agent, senders.op), "{'status':'ok','result':{'body':{}}}");
    send_at_once(&senders, 40);
    assert_eventually(int_at(agent_call(senders.agent, "GET", "", NULL), "/openOps") == 0);
    cr_assert_eq(
        count_matches(json_get(agent_call(senders.agent, "GET", "/ops", NULL), "ops"), "{'status':'ok'}"),
        41);
}
