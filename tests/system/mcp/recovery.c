/* An MCP server through outages, sleeps and restarts: no call is misreported, and none is made twice. */
#include "tests/support/approvals.h"
#include "tests/support/mcp_client.h"

#include <signal.h>
#include <string.h>

#define REFUND "{'amount':5}"
#define PENDING "{'isError':false,'structuredContent':{'status':'pending'}}"
#define DONE "{'isError':false,'structuredContent':{'status':'ok'}}"
#define LABELLING_RULE "{'id':'mark','effect':'allow','when':{'tool':'crm_refund'},'addLabels':['money']}"

static Background *serve(const Stack *stack) {
    return stack_background(stack, TEXTS("mcp", "--answer-within", "200ms", "--patience", "300ms"));
}

static Receiver *vendor_with_approvals(Stack *stack) {
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, WORK_RULE "," REFUND_RULE("") "," LABELLING_RULE);
    return vendor;
}

/* Repeats the refund until it is answered as waiting for this approval, or for any. */
static Json *refund_until_asked(Background *server, const char *approval) {
    Json *result = NULL;
    do
        assert_json(result = call(server, "crm_refund", REFUND), PENDING);
    while (!mentions(text_at(result, "/structuredContent/message"), "approvals approve"));
    if (approval)
        assert_json(result, "{'structuredContent':{'approvalId':'%s'}}", approval);
    return json_get(result, "structuredContent");
}

static void approve(const Stack *stack, const Json *pending) {
    assert_exit(capgate(stack, "approvals", "approve", text_at(pending, "/approvalId")), 0);
}

static const char *count_of(const Stack *stack, const char *table) {
    return stack_sql(stack, format("select count(*) from %s where org = '%s'", table, stack->org));
}

/* As if the run's holder had been silent for a minute. */
static void age_silence(const Stack *stack) {
    stack_sql(stack, format("update runs set seen_at = seen_at - 60000 where org = '%s'", stack->org));
}

Test(recovery, a_write_stays_pending_through_an_outage_and_is_made_once) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = vendor_with_approvals(stack);
    Background *server = serve(stack);
    Json *asked = refund_until_asked(server, NULL), *result = NULL;
    stack_stop(stack, SIGTERM);
    do
        assert_json(result = call(server, "crm_refund", REFUND),
                    "{'isError':false,'structuredContent':{'status':'pending','id':'%s'}}",
                    text_at(asked, "/id"));
    while (!mentions(text_at(result, "/structuredContent/message"), "Waiting for the gateway"));
    assert_json(await_call(server, "artifact_list", "{}"),
                "{'isError':true,'structuredContent':{'status':'failed','reason':'unavailable'}}");

    stack_start(stack, (Texts){0});
    refund_until_asked(server, text_at(asked, "/approvalId"));
    approve(stack, asked);
    assert_json(await_call(server, "crm_refund", REFUND), DONE);
    cr_assert_eq(json_count(vendor->requests), 1);
    cr_assert_str_eq(count_of(stack, "approvals"), "1");
    assert_exit(background_finish(server, 0), 0);
    cr_assert_str_eq(count_of(stack, "open_calls"), "0");
}

Test(recovery, a_cancellation_during_an_outage_withdraws_the_approval_afterwards) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = vendor_with_approvals(stack);
    Background *server = serve(stack);
    const char *cancel =
        format("{'id':'%s','cancel':true}", text_at(refund_until_asked(server, NULL), "/id"));
    stack_stop(stack, SIGTERM);
    assert_eventually(mentions(shown(call(server, "op_wait", cancel)), "Waiting for the gateway"));
    stack_start(stack, (Texts){0});
    assert_json(await_call(server, "op_wait", cancel), "{'structuredContent':{'status':'cancelled'}}");
    cr_assert_eq(json_count(capgate(stack, "approvals").lines), 0);
    cr_assert_eq(json_count(vendor->requests), 0);
}

static void cancel_first_request(void *server) {
    background_send(server,
                    quoted("{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':7}}"));
    assert_json(exchange(server, "{'jsonrpc':'2.0','id':8,'method':'ping'}"), "{'id':8}");
}

Test(recovery, a_write_that_was_cancelled_too_late_is_joined_by_its_repeat) {
    Stack *stack = stack_empty_org();
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, LABELLING_RULE);
    Background *server = stack_background(stack, TEXTS("mcp"));
    vendor->on_request = cancel_first_request;
    vendor->context = server;
    background_send(server, call_message(7, "crm_refund", REFUND));
    stack_await_event(stack, "{'type':'tool.finished'}");
    vendor->on_request = NULL;
    assert_mentions(shown(call(server, "crm_refund", REFUND)), "not run again");
    cr_assert_eq(json_count(vendor->requests), 1);
}

Test(recovery, after_a_restart_a_repeat_joins_the_write_that_still_waits) {
    Stack *stack = stack_empty_org();
    Receiver *vendor = vendor_with_approvals(stack);
    Background *server = serve(stack);
    Json *asked = refund_until_asked(server, NULL);
    assert_exit(background_finish(server, 0), 0);

    server = serve(stack);
    refund_until_asked(server, text_at(asked, "/approvalId"));
    const char *own_run = text_at(await_call(server, "artifact_list", "{}"), "/structuredContent/runId");
    approve(stack, asked);
    assert_json(await_call(server, "crm_refund", REFUND), "{'structuredContent':{'status':'ok','id':'%s'}}",
                text_at(asked, "/id"));
    cr_assert_eq(json_count(vendor->requests), 1);
    assert_json(capgate(stack, "runs", "show", own_run, "--json").lines, "[{'labels':['money']}]");
    assert_exit(background_finish(server, 0), 0);

    /* Its result has been given, so the same call is now a new one. */
    cr_assert_str_neq(text_at(refund_until_asked(serve(stack), NULL), "/approvalId"),
                      text_at(asked, "/approvalId"));
}

Test(recovery, after_a_crash_a_repeat_gets_the_result_of_a_write_that_was_made_meanwhile) {
    Stack *stack = stack_empty_org();
    Receiver *vendor = vendor_with_approvals(stack);
    Background *server = serve(stack);
    Json *asked = refund_until_asked(server, NULL);
    background_finish(server, SIGKILL);
    approve(stack, asked);
    stack_await_event(stack, "{'type':'tool.finished'}");

    server = serve(stack);
    assert_json(call(server, "crm_refund", REFUND), PENDING);
    age_silence(stack);
    Json *result = await_call(server, "crm_refund", REFUND);
    assert_json(result, "{'structuredContent':{'status':'ok','id':'%s'}}", text_at(asked, "/id"));
    assert_mentions(text_at(result, "/structuredContent/notes/0"), "not run again");
    cr_assert_eq(json_count(vendor->requests), 1);
    cr_assert_str_eq(count_of(stack, "approvals"), "1");
}

Test(recovery, after_a_restart_op_wait_finds_the_call_and_can_cancel_it) {
    Stack *stack = stack_empty_org();
    vendor_with_approvals(stack);
    Background *server = serve(stack);
    Json *asked = refund_until_asked(server, NULL);
    const char *id = text_at(asked, "/id");
    background_finish(server, SIGKILL);

    server = serve(stack);
    assert_eventually(
        mentions(shown(call(server, "op_wait", format("{'id':'%s'}", id))), "approvals approve"));
    assert_json(call(server, "crm_refund", REFUND), "{'structuredContent':{'status':'pending','id':'%s'}}",
                id);
    assert_json(await_call(server, "op_wait", format("{'id':'%s','cancel':true}", id)),
                "{'structuredContent':{'status':'cancelled'}}");
    cr_assert_eq(json_count(capgate(stack, "approvals").lines), 0);
}

Test(recovery, the_call_of_a_live_server_or_of_another_person_is_not_joined) {
    Stack *stack = stack_empty_org();
    vendor_with_approvals(stack);
    Background *first = serve(stack), *second = serve(stack);
    refund_until_asked(first, NULL);
    refund_until_asked(second, NULL);
    cr_assert_str_eq(count_of(stack, "approvals"), "2");

    const char *id = text_at(refund_until_asked(first, NULL), "/id");
    assert_exit(background_finish(first, 0), 0);
    Background *other =
        stack_background(stack, TEXTS("mcp", "--answer-within", "200ms", "--on-behalf-of", "bo"));
    assert_json(await_call(other, "op_wait", format("{'id':'%s'}", id)),
                "{'structuredContent':{'reason':'not_found'}}");
    refund_until_asked(other, NULL);
    cr_assert_str_eq(count_of(stack, "approvals"), "3");
}

typedef struct {
    Background *process;
    Remote remote;
} HttpMcp;

static void free_client(void *client) {
    http_client_free(client);
}

static HttpMcp serve_http(const Stack *stack) {
    HttpMcp server = {stack_background(
        stack, TEXTS("mcp", "--listen", "127.0.0.1:0", "--answer-within", "200ms", "--patience", "300ms"))};
    assert_eventually(mentions(background_errors(server.process), "/mcp with"));
    const char *url = text_before(test_arena(), strstr(background_errors(server.process), "http://"), " ");
    HttpClient *client = http_client_new(test_loop(), (TlsFiles){0});
    server.remote = (Remote){.loop = test_loop(), .client = client, .url = url};
    arena_defer(test_arena(), free_client, server.remote.client);
    const char *token = text_before(test_arena(), read_file(format("%s/mcp.token", stack->directory)), "\n");
    PUSH(test_arena(), &server.remote.headers, (HttpHeader){"Authorization", format("Bearer %s", token)});
    return server;
}

/* Repeats the refund, which must not fail, until its result mentions these words. */
static Json *refund_over_http(HttpMcp *server, const char *words) {
    RemoteCall post = {"POST", "", bytes_of(call_message(1, "crm_refund", REFUND))};
    Json *reply = NULL;
    do
        assert_json(reply = reply_or_problem(&server->remote, &post), "{'result':{'isError':false}}");
    while (!mentions(shown(reply), words));
    return json_find(reply, "/result/structuredContent");
}

Test(recovery, over_http_a_write_is_joined_through_an_outage_and_two_restarts) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = vendor_with_approvals(stack);
    HttpMcp server = serve_http(stack);
    Json *asked = refund_over_http(&server, "approvals approve");
    stack_stop(stack, SIGTERM);
    assert_json(refund_over_http(&server, "Waiting for the gateway"), "{'status':'pending','id':'%s'}",
                text_at(asked, "/id"));
    stack_start(stack, (Texts){0});
    for (int restarts = 0; restarts < 2; restarts++) {
        assert_exit(background_finish(server.process, SIGTERM), 0);
        server = serve_http(stack);
        assert_json(refund_over_http(&server, "approvals approve"), "{'approvalId':'%s'}",
                    text_at(asked, "/approvalId"));
    }
    approve(stack, asked);
    assert_json(refund_over_http(&server, "not run again"), "{'status':'ok','id':'%s'}",
                text_at(asked, "/id"));
    cr_assert_eq(json_count(vendor->requests), 1);
    cr_assert_str_eq(count_of(stack, "approvals"), "1");
}

/* Returns the id of the run, which the gateway has detached. */
static const char *approve_while_asleep(const Stack *stack, Background *server) {
    Json *asked = refund_until_asked(server, NULL);
    cr_assert_eq(kill(background_pid(server), SIGSTOP), 0);
    age_silence(stack);
    approve(stack, asked);
    const char *run_id = text_at(stack_await_event(stack, "{'type':'tool.finished'}"), "/runId");
    assert_json(capgate(stack, "runs", "show", run_id, "--json").lines, "[{'detached':true}]");
    return run_id;
}

Test(recovery, a_server_that_slept_through_an_approval_takes_its_run_back) {
    Stack *stack = stack_empty_org();
    Receiver *vendor = vendor_with_approvals(stack);
    Background *server = serve(stack);
    const char *run_id = approve_while_asleep(stack, server);
    cr_assert_eq(kill(background_pid(server), SIGCONT), 0);
    assert_json(await_call(server, "crm_refund", REFUND), DONE);
    assert_json(await_call(server, "artifact_list", "{}"),
                "{'structuredContent':{'status':'ok','runId':'%s'}}", run_id);
    cr_assert_eq(json_count(vendor->requests), 1);
    assert_exit(background_finish(server, 0), 0);
    assert_json(capgate(stack, "runs", "--json").lines, "[{'state':'finished'}]");
}

Test(recovery, a_server_that_slept_leaves_its_run_to_whoever_took_it_and_goes_on_in_another) {
    Stack *stack = stack_empty_org();
    vendor_with_approvals(stack);
    Background *server = serve(stack);
    const char *run_id = approve_while_asleep(stack, server);
    Agent *successor = agent_enrol(stack, NULL);
    successor->run = run_id;
    assert_json(agent_call(successor, "POST", "/resume", NULL), "{'detached':false}");
    assert_json(agent_call(successor, "POST", "/detach", NULL), "{'detached':true}");
    cr_assert_eq(kill(background_pid(server), SIGCONT), 0);
    Json *result = await_call(server, "artifact_list", "{}");
    assert_json(result, DONE);
    cr_assert_str_neq(text_at(result, "/structuredContent/runId"), run_id);
    assert_json(agent_call(successor, "GET", "", NULL), "{'runnerId':'%s','detached':true}",
                successor->runner->id);
}

Test(recovery, an_op_that_its_run_has_no_time_for_starts_in_the_next) {
    Stack *stack = stack_org(NULL, NULL);
    Background *server = stack_background(stack, TEXTS("mcp"));
    const char *first = text_at(call(server, "artifact_write", "{'path':'output/a','content':'kept'}"),
                                "/structuredContent/runId");
    assert_json(call(server, "exec_argv", "{'argv':['/usr/bin/cat','output/a'],'timeoutMs':1800000}"),
                "{'structuredContent':{'runId':'%s'}}", first);
    /* Long enough for the first run to have less than the op asks for. */
    task_sleep(test_loop(), SECOND_MS);
    Json *result = call(server, "exec_argv", "{'argv':['/usr/bin/cat','output/a'],'timeoutMs':3599500}");
    assert_json(result, "{'structuredContent':{'result':{'stdout':'kept'}}}");
    cr_assert_str_neq(text_at(result, "/structuredContent/runId"), first);
}

Test(recovery, a_call_that_waits_for_a_worker_is_not_said_to_be_running) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    const char *worker = stack_drain_worker(stack), *message = NULL;
    const char *arguments =
        "{'argv':['/usr/bin/python3','-c','import time; time.sleep(200)'],'timeoutMs':200000}";
    Background *server = serve(stack);
    do {
        Json *result = call(server, "exec_argv", arguments);
        assert_json(result, PENDING);
        message = text_at(result, "/structuredContent/message");
        cr_assert(!mentions(message, "Running"), "%s", message);
    } while (!mentions(message, "Waiting for a worker"));
    assert_exit(capgate(stack, "worker", "resume", worker), 0);
    assert_eventually(mentions(shown(call(server, "exec_argv", arguments)), "Running"));
}

Test(recovery, a_server_that_slept_past_its_certificate_and_its_run_goes_on_with_its_files) {
    Stack *stack = stack_clocked(TEXTS("--gateway-flag=--runner-certificate-lifetime=5m"));
    stack_apply(stack, "{'maxRuntimeMs':600000}", NULL);
    Background *server = stack_background(stack, TEXTS("mcp"));
    assert_json(call(server, "artifact_write", "{'path':'output/a','content':'kept'}"), DONE);
    cr_assert_eq(kill(background_pid(server), SIGSTOP), 0);
    clock_advance(11 * MINUTE_MS);
    assert_eventually(
        text_equal(count_of(stack, "(select org from runs where state = 'active' union all select org "
                                   "from certificates where expires_at > now_ms()) live"),
                   "0"));
    cr_assert_eq(kill(background_pid(server), SIGCONT), 0);
    assert_json(call(server, "artifact_read", "{'path':'output/a'}"),
                "{'structuredContent':{'status':'ok','result':{'content':'kept'}}}");
    assert_exit(background_finish(server, 0), 0);
}
