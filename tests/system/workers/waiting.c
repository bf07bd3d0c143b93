/* An op that no worker has taken: how it is shown, and what becomes of it when its gateway goes. */
#include "tests/system/workers/stand_in.h"

#include <signal.h>

#define MANIFEST \
    "{'allowedOps':['exec_argv','browser_step'],'sandboxModes':['workspace-write','network-proxy-only']," \
    "'networkPolicy':'allowlist','allowedDomains':['shop.test']}"
#define LINKED_OP "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'allowlist'}}"
#define NAVIGATE_OP "{'op':'browser_step','args':{'action':'navigate','url':'https://shop.test/'}}"
#define WAITING "{'status':'queued','waitingFor':'worker'}"

static Stack *patient_stack(Texts flags) {
    Stack *stack = stand_in_stack(flags);
    stack_apply(stack, MANIFEST, NULL);
    stack_drain_worker(stack);
    return stack;
}

static Json *line_now(const Agent *agent, const char *id) {
    return agent_call(agent, "GET", format("/ops/%s?waitMs=0", id), NULL);
}

static void turn_away(StandIn *worker, const Assignment *assignment) {
    Parcel refusal = {PARCEL_REFUSED, {assignment->text, BYTES("overloaded"), BYTES("Full.")}};
    assert_ok(stand_in_post(worker, "reports", refusal, (Bytes){0}, NULL));
}

Test(waiting, an_op_is_queued_until_a_worker_has_it_and_is_never_lost_before) {
    Stack *stack = patient_stack(TEXTS("--gateway-flag=--worker-wait=10m"));
    Stack *second = stack_second_gateway(stack, TEXTS("--worker-wait=10m"));
    Agent *agent = agent_start(stack);
    const char *first_url = agent->runner->remote.url;
    agent->runner->remote.url = text_at(second->context, "/runnerUrl");
    assert_json(agent_send(agent, "linked", LINKED_OP), WAITING);
    assert_json(agent_send(agent, "step", NAVIGATE_OP), WAITING);
    assert_json(agent_send(agent, "dropped", LINKED_OP), WAITING);

    agent->runner->remote.url = first_url;
    assert_mentions(text_at(line_now(agent, "linked"), "/message"), "waiting for a worker");
    Json *listed = capgate(stack, "ops", "list", agent->run).lines;
    assert_json(listed, "[" WAITING "," WAITING "," WAITING "]");
    cr_assert_null(json_find(listed, "/0/startedAt"));

    stack_signal(second, "gateway", SIGKILL);
    stack_lapse_leases(stack);
    agent_call(agent, "POST", "/ops/dropped/cancel", NULL);
    assert_json(agent_await(agent, "dropped"), "{'status':'cancelled','reason':'cancelled'}");
    stack_await_event(stack, "{'type':'capability.requeued','opId':'linked'}");
    stack_await_event(stack, "{'type':'capability.requeued','opId':'step'}");
    assert_exit(background_finish(second->dev, SIGTERM), 0);

    StandIn *worker = stand_in_connect(stack, "only", 2);
    Assignment taken[] = {stand_in_next(worker), stand_in_next(worker)};
    for (size_t i = 0; i < COUNT(taken); i++) {
        Json *line = line_now(agent, taken[i].grant.op_id);
        assert_json(line, "{'status':'running'}");
        cr_assert_null(json_get(line, "waitingFor"));
    }

    /* Once a worker has had it, nobody can say. */
    stack_signal(stack, "gateway", SIGKILL);
    stack_sql(stack, "UPDATE ops SET lease_expires_at = 1 WHERE id = 'linked'");
    assert_eventually(json_matches(agent_await(agent, "linked"), json("{'reason':'outcome_unknown'}")));
    stack_stop(stack, SIGTERM);
}

Test(waiting, an_op_that_a_full_worker_turns_away_waits_again_with_its_whole_timeout) {
    Stack *stack = patient_stack((Texts){0});
    Agent *agent = agent_start(stack);
    StandIn *worker = stand_in_connect(stack, "only", 1);
    assert_json(agent_send(agent, "first", LINKED_OP), "{'status':'running'}");
    Assignment first = stand_in_next(worker);
    assert_json(agent_send(agent, "behind", NAVIGATE_OP), WAITING);

    assert_exit(capgate(stack, "worker", "drain", "only"), 0);
    agent_call(agent, "POST", "/ops/behind/cancel", NULL);
    turn_away(worker, &first);
    assert_eventually(json_matches(line_now(agent, "first"), json(WAITING)));

    assert_exit(capgate(stack, "worker", "resume", "only"), 0);
    Assignment again = stand_in_next(worker);
    cr_assert(again.grant.attempt == 1 && again.grant.timeout_ms == first.grant.timeout_ms);
    assert_eventually(json_matches(line_now(agent, "first"), json("{'status':'running'}")));
    stand_in_refuse(worker, &again);
    stack_stop(stack, SIGTERM);
}

Test(waiting, a_runs_first_browser_opens_on_the_worker_that_has_fewest) {
    Stack *stack = patient_stack((Texts){0});
    StandIn *crowded = stand_in_connect(stack, "crowded", 64);
    agent_send(agent_start(stack), "first", NAVIGATE_OP);
    stand_in_next(crowded);

    /* By its share of places in use, this one is the fuller. */
    StandIn *empty = stand_in_connect(stack, "empty", 2);
    agent_send(agent_start(stack), "program", TRUE_OP);
    stand_in_next(empty);
    agent_send(agent_start(stack), "second", NAVIGATE_OP);
    cr_assert_str_eq(stand_in_next(empty).grant.op_id, "second");
}

Test(waiting, a_browsers_steps_take_their_turn_like_other_ops) {
    Stack *stack = patient_stack((Texts){0});
    Agent *flood = agent_start(stack), *patient = agent_start(stack_add_org(stack, "quiet"));
    StandIn *worker = stand_in_connect(stack, "only", 2);
    agent_send(flood, "a", NAVIGATE_OP);
    Assignment first = stand_in_next(worker);
    agent_send(flood, "b", NAVIGATE_OP);
    stand_in_next(worker);
    assert_json(agent_send(flood, "c", NAVIGATE_OP), WAITING);
    assert_json(agent_send(patient, "late", TRUE_OP), WAITING);
    stand_in_refuse(worker, &first);
    cr_assert_str_eq(stand_in_next(worker).grant.op_id, "late");
}
