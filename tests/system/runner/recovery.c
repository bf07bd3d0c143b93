/* A runner that loses its gateway, sleeps past its certificate, or nears the end of a run. */
#include "tests/support/approvals.h"
#include "tests/support/sleeper.h"

#include <signal.h>

#define SHORT_CERTIFICATES "--gateway-flag=--runner-certificate-lifetime=10m"

static Json *ask(Background *runner, const char *op) {
    background_send(runner, quoted("%s", op));
    return background_json(runner);
}

/* Stops the deployment while the op waits for a person, and returns the line that the runner then gives. */
static Json *lose_gateway_under(Stack *stack, Background *runner, const char *op) {
    background_send(runner, quoted("%s", op));
    const char *approval = stack_await_approval(stack);
    assert_eventually(mentions(background_errors(runner), approval));
    stack_stop(stack, SIGTERM);
    Json *line = background_json(runner);
    assert_json(line, "{'status':'pending','reason':'unavailable','approvalId':'%s'}", approval);
    return line;
}

Test(recovery, an_op_is_pending_past_the_runners_patience_and_its_repeat_joins_it) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, WORK_RULE "," REFUND_RULE(""));
    Background *runner = stack_background(stack, TEXTS("run", "--continuous", "--patience", "300ms"));
    Json *pending = lose_gateway_under(stack, runner, refund_op(5));
    const char *id = text_at(pending, "/id"), *run_id = text_at(pending, "/runId");
    assert_json(ask(runner, refund_op(5)), "{'status':'pending','id':'%s'}", id);
    assert_json(ask(runner, refund_op(6)), "{'status':'failed','reason':'unavailable'}");

    stack_start(stack, (Texts){0});
    assert_exit(capgate(stack, "approvals", "approve", text_at(pending, "/approvalId")), 0);
    stack_await_event(stack, "{'type':'tool.finished'}");
    assert_exit(capgate(stack, "runs", "cancel", run_id), 0);
    cr_assert_str_neq(text_at(ask(runner, LIST_OP), "/runId"), run_id);
    assert_json(ask(runner, refund_op(5)), "{'status':'ok','id':'%s','runId':'%s'}", id, run_id);
    assert_exit(background_finish(runner, 0), 0);
    cr_assert_eq(json_count(vendor->requests), 1);
}

Test(recovery, a_run_with_a_pending_op_is_left_for_another_runner) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, REFUND_RULE(""));
    Background *runner = stack_background(stack, TEXTS("run", "--patience", "300ms"));
    Json *pending = lose_gateway_under(stack, runner, refund_op(5));
    stack_start(stack, (Texts){0});
    Ran ran = background_finish(runner, 0);
    assert_exit(ran, 0);
    assert_mentions(ran.err, "is now: awaiting_approval");
    assert_exit(capgate(stack, "approvals", "approve", text_at(pending, "/approvalId")), 0);
    assert_json(capgate(stack, "run", "--resume", text_at(pending, "/runId")).lines,
                "[{'id':'%s','status':'ok'}]", text_at(pending, "/id"));
}

Test(recovery, exec_does_not_say_that_a_program_failed_when_it_may_still_run) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL,
                "{'rules':[{'id':'ask','effect':'require_approval','when':{'op':['exec_argv']}}]}");
    Background *exec = stack_background(stack, TEXTS("exec", "--patience", "300ms", "--", "/usr/bin/true"));
    const char *approval = stack_await_approval(stack);
    assert_eventually(mentions(background_errors(exec), approval));
    stack_stop(stack, SIGTERM);
    Ran ran = background_finish(exec, 0);
    assert_exit(ran, 75);
    assert_mentions(ran.err, "may have run, or may still");
}

static void sleep_past_certificate(Background *runner) {
    cr_assert_eq(kill(background_pid(runner), SIGSTOP), 0);
    clock_advance(11 * MINUTE_MS);
}

static Json *wake_and_ask(Background *runner) {
    background_send(runner, quoted(LIST_OP));
    cr_assert_eq(kill(background_pid(runner), SIGCONT), 0);
    return background_json(runner);
}

Test(recovery, a_runner_that_slept_past_its_certificate_renews_it_unless_it_was_revoked_meanwhile) {
    Stack *stack = stack_clocked(TEXTS(SHORT_CERTIFICATES));
    stack_apply(stack, NULL, NULL);
    Background *runner = stack_background(stack, TEXTS("run"));
    const char *run_id = text_at(ask(runner, LIST_OP), "/runId");
    sleep_past_certificate(runner);
    assert_json(wake_and_ask(runner), "{'status':'ok','runId':'%s'}", run_id);

    sleep_past_certificate(runner);
    /* By the token that enrolled it, once nothing that it was given is valid any more. */
    stack_sql(stack, "update bootstrap_tokens set expires_at = 1");
    const char *issuer = stack_sql(stack, "select issuers[1] from bootstrap_tokens");
    const char *token = stack_sql(stack, "select token_id from runners");
    assert_mentions(stack_sql(stack, format("select set_config('capgate.org', 'demo', false); "
                                            "select tokens_issued_by('%s')",
                                            issuer)),
                    token);
    assert_exit(capgate(stack, "revoke", "token", token), 0);
    assert_json(wake_and_ask(runner), "{'status':'denied','reason':'revoked'}");
}

Test(recovery, past_the_grace_a_certificate_cannot_be_renewed) {
    Stack *stack = stack_clocked(TEXTS(SHORT_CERTIFICATES, "--gateway-flag=--runner-renewal-grace=0s"));
    stack_apply(stack, NULL, NULL);
    Background *runner = stack_background(stack, TEXTS("run"));
    assert_json(ask(runner, LIST_OP), "{'status':'ok'}");
    sleep_past_certificate(runner);
    assert_json(wake_and_ask(runner), "{'status':'denied','reason':'certificate_invalid'}");
}

static Json *apply_for(Remote *remote, const CertificateRequest *request) {
    Json *body = json("{}");
    json_set_bytes(body, "csr", request->request_pem);
    return reply_or_problem(remote, &(RemoteCall){"POST", "/v1/certificates", bytes_of(shown(body))});
}

Test(recovery, an_ended_certificate_opens_nothing_and_is_renewed_for_one_key_only) {
    Stack *stack = stack_clocked(TEXTS(SHORT_CERTIFICATES));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_enrol(stack, NULL);
    CertificateRequest keys[3];
    for (size_t i = 0; i < COUNT(keys); i++)
        assert_ok(certificate_request_new(test_arena(), &keys[i]));
    Remote old = agent->runner->remote;
    Bytes chain = bytes_of(text_at(apply_for(&old, &keys[0]), "/certificate"));
    old.client =
        http_client_new(test_loop(), (TlsFiles){chain, keys[0].key, agent->runner->settings.authorities});
    RemoteCall other = {"GET", "/v1/manifest"};
    cr_assert_null(json_get(reply_or_problem(&old, &other), "problem"));
    clock_advance(11 * MINUTE_MS);
    assert_json(reply_or_problem(&old, &other), "{'problem':'certificate_invalid'}");

    assert_json(apply_for(&old, &keys[1]), "{'runnerId':'%s'}", agent->runner->id);
    assert_json(reply_or_problem(&old, &other), "{'problem':'certificate_invalid'}");
    assert_json(apply_for(&old, &keys[1]), "{'runnerId':'%s'}", agent->runner->id);
    assert_json(apply_for(&old, &keys[2]), "{'problem':'certificate_invalid'}");
    http_client_free(old.client);
}

Test(recovery, a_program_that_would_outlast_its_run_finishes_in_the_next) {
    Stack *stack = stack_clocked((Texts){0});
    stack_apply(stack, "{'maxRuntimeMs':600000}", NULL);
    Background *runner = stack_background(stack, TEXTS("run", "--continuous"));
    const char *op =
        "{'op':'exec_argv','args':{'argv':['/usr/bin/python3','-c','import time; time.sleep(1.5)'],"
        "'timeoutMs':900000}}";
    Json *lines[2];
    /* Each takes six of a run's ten minutes. */
    for (size_t i = 0; i < COUNT(lines); i++) {
        background_send(runner, quoted("%s", op));
        assert_eventually(count_matches(stack_events(stack, NULL), "{'type':'sandbox.exec.started'}") > i);
        clock_advance(6 * MINUTE_MS);
        assert_json(lines[i] = background_json(runner), "{'status':'ok','result':{'exitCode':0}}");
    }
    cr_assert_str_neq(text_at(lines[1], "/runId"), text_at(lines[0], "/runId"));
    assert_exit(background_finish(runner, 0), 0);
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'type':'sandbox.exec.started'}"), 2);
}

Test(recovery, a_slow_tool_moves_to_the_next_run_and_gains_nothing_on_a_limit_by_it) {
    Stack *stack = stack_empty_org();
    Receiver *vendor = receiver_start();
    write_file(stack->config, "tools/slow.json",
               quoted("{'name':'slow','description':'Slow.','effect':'read','allowPrivateAddress':true,"
                      "'timeoutMs':3599500,'input':{'type':'object'},'request':{'method':'GET','url':'%s/'}}",
                      vendor->url));
    stack_apply(stack, "{'allowedOps':['tool_call'],'allowedTools':['slow']}",
                "{'rules':[{'id':'once','effect':'allow','when':{'tool':'slow'},'limit':{'perRun':1}}]}");
    Background *runner = stack_background(stack, TEXTS("run", "--continuous"));
    const char *op = "{'op':'tool_call','args':{'tool':'slow'}}";
    Json *first = ask(runner, op);
    assert_json(first, "{'status':'ok'}");
    /* Long enough for the run to have less than the tool asks for. */
    task_sleep(test_loop(), SECOND_MS);
    Json *second = ask(runner, op);
    assert_json(second, "{'status':'denied','reason':'rate_limited'}");
    cr_assert_str_neq(text_at(second, "/runId"), text_at(first, "/runId"));
}
