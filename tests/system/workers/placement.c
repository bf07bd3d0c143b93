/* Which worker gets an op, and which op gets a worker. */
#include "tests/system/workers/stand_in.h"

static Stack *stack_without_workers(void) {
    Stack *stack =
        stand_in_stack(TEXTS("--gateway-flag=--dispatch-queue=3", "--gateway-flag=--worker-wait=1ms"));
    stack_apply(stack, NULL, NULL);
    stack_drain_worker(stack);
    return stack;
}

static Assignment send_to(const Agent *agent, const char *id, StandIn *worker) {
    agent_send(agent, id, TRUE_OP);
    Assignment assignment = stand_in_next(worker);
    cr_assert_str_eq(assignment.grant.op_id, id);
    return assignment;
}

Test(placement, goes_by_load_and_cached_workspace_and_sends_only_changes) {
    Stack *stack = stack_without_workers();
    Agent *agent = agent_start(stack), *empty = agent_start(stack);
    assert_json(agent_op(agent, TRUE_OP), "{'status':'failed','reason':'worker_unavailable'}");
    StandIn *first = stand_in_connect(stack, "first", 4), *second = stand_in_connect(stack, "second", 4);
    agent_upload(agent, "input/a", "", "a");
    agent_upload(agent, "input/b", "", "b");

    send_to(empty, "load", first);
    Assignment whole = send_to(agent, "whole", second);
    cr_assert_eq(whole.delta.count, 2);
    cr_assert_eq(send_to(agent, "same", second).delta.count, 0);
    agent_upload(agent, "input/c", "", "c");
    Assignment changed = send_to(agent, "changed", second);
    cr_assert(changed.delta.count == 1 && hash_equal(changed.grant.base_hash, whole.grant.workspace_hash));

    /* Told what the supervisor really has, the gateway starts from there; and failing that, from nothing. */
    assert_exit(capgate(stack, "worker", "drain", "first"), 0);
    agent_upload(agent, "input/d", "", "d");
    Assignment missed = send_to(agent, "missed", second);
    const size_t expected[] = {2, 4};
    for (size_t i = 0; i < COUNT(expected); i++) {
        Parcel need = {PARCEL_NEED_WORKSPACE, {missed.text, hash_bytes(&whole.grant.workspace_hash)}};
        assert_ok(stand_in_post(second, "reports", need, (Bytes){0}, NULL));
        missed = stand_in_next(second);
        cr_assert(missed.delta.count == expected[i] && missed.grant.attempt == 1);
    }

    /* The second is now full, so the op waits until the first takes ops again. */
    agent_send(agent, "overflow", TRUE_OP);
    assert_exit(capgate(stack, "worker", "resume", "first"), 0);
    cr_assert_eq(stand_in_next(first).delta.count, 4);
    cr_assert(find_match(capgate(stack, "events", "--org", "system").lines,
                         "{'type':'admin.worker.drained','worker':'first'}"));
}

Test(placement, a_flood_waits_in_a_bounded_queue_behind_other_orgs) {
    Stack *stack = stack_without_workers();
    Agent *flood = agent_start(stack), *patient = agent_start(stack_add_org(stack, "quiet"));
    StandIn *worker = stand_in_connect(stack, "only", 2);
    Assignment running[] = {send_to(flood, "a", worker), send_to(flood, "b", worker)};
    const char *const waiting[] = {"c", "d", "e"};
    for (size_t i = 0; i < COUNT(waiting); i++)
        agent_send(flood, waiting[i], TRUE_OP);
    const Remote *remote = &flood->runner->remote;
    HttpCall call = {.url = format("%s/v1/runs/%s/ops?id=f", remote->url, flood->run),
                     .body = bytes_of(quoted(TRUE_OP)),
                     .reach = REACH_PRIVATE};
    HttpReply refusal;
    assert_ok(http_send(remote->client, test_arena(), &call, &refusal));
    cr_assert_eq(refusal.status, 429);
    cr_assert_str_eq(http_header(refusal.headers, "Retry-After"), "1");
    assert_mentions(refusal.body.data, "3 of this org's ops already wait");
    assert_json(agent_await(flood, "f"), "{'problem':'not_found'}");
    agent_call(flood, "POST", "/ops/c/cancel", NULL);
    assert_json(agent_await(flood, "c"), "{'status':'cancelled'}");
    assert_json(agent_send(flood, "f", TRUE_OP), "{'status':'queued','waitingFor':'worker'}");

    agent_send(patient, "late", TRUE_OP);
    stand_in_refuse(worker, &running[0]);
    cr_assert_str_eq(stand_in_next(worker).grant.op_id, "late");
    stand_in_refuse(worker, &running[1]);
    cr_assert_str_eq(stand_in_next(worker).grant.op_id, "d");
}

#define NAVIGATE_OP "{'op':'browser_step','args':{'action':'navigate','url':'https://shop.test/'}}"

Test(placement, keeps_a_runs_browser_on_one_worker) {
    Stack *stack = stack_without_workers();
    stack_apply(stack, "{'allowedOps':['exec_argv','browser_step'],'allowedDomains':['shop.test']}", NULL);
    Agent *agent = agent_start(stack);
    StandIn *home = stand_in_connect(stack, "home", 4);
    agent_send(agent, "open", NAVIGATE_OP);
    cr_assert(stand_in_next(home).grant.session->opens);

    /* The other is idle and the home is draining, so only the browser's steps still go there. */
    StandIn *other = stand_in_connect(stack, "other", 4);
    assert_exit(capgate(stack, "worker", "drain", "home"), 0);
    agent_send(agent, "read", "{'op':'browser_step','args':{'action':'read'}}");
    Grant step = stand_in_next(home).grant;
    cr_assert(text_equal(step.op_id, "read") && !step.session->opens);
    send_to(agent, "program", other);

    stack_sql(stack, "UPDATE browser_homes SET worker = 'gone'");
    assert_json(agent_op(agent, "{'op':'browser_step','args':{'action':'read'}}"),
                "{'reason':'browser_closed'}");
    agent_send(agent, "again", NAVIGATE_OP);
    cr_assert_str_eq(stand_in_next(other).grant.op_id, "again");
    cr_assert_str_eq(stack_sql(stack, "SELECT worker FROM browser_homes"), "other");

    assert_exit(capgate(stack, "worker", "remove", "home"), 0);
    stack_await_event(stack, "{'type':'browser.closed','cause':'worker_lost','worker':'home'}");
}

Test(placement, keeps_a_place_for_a_quieter_org) {
    Stack *stack = stack_without_workers();
    Agent *flood = agent_start(stack), *patient = agent_start(stack_add_org(stack, "quiet"));
    StandIn *worker = stand_in_connect(stack, "only", 8);
    Assignment first = send_to(patient, "first", worker);
    stand_in_refuse(worker, &first);
    for (int i = 0; i < 7; i++)
        send_to(flood, format("long%d", i), worker);
    agent_send(flood, "eighth", TRUE_OP);
    send_to(patient, "second", worker);
}

Test(placement, an_op_that_its_worker_cancelled_unasked_is_dispatched_again) {
    Stack *stack = stack_without_workers();
    Agent *agent = agent_start(stack);
    StandIn *worker = stand_in_connect(stack, "only", 2);
    Assignment first = send_to(agent, "a", worker);
    Parcel refusal = {PARCEL_REFUSED, {first.text, BYTES("cancelled"), BYTES("The op was cancelled.")}};
    assert_ok(stand_in_post(worker, "reports", refusal, (Bytes){0}, NULL));
    cr_assert_eq(stand_in_next(worker).grant.attempt, 2);
}
