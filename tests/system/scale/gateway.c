/* One gateway as an operator meets it: past its limits, in its metrics and log, renewing certificates,
 * pruning. */
#include "tests/support/agent.h"
#include "tests/support/visitor.h"

#include <signal.h>

#define DENIED_OP "{'op':'artifact_read','args':{'path':'/etc/passwd'}}"
#define TICKETED_OP "{'op':'exec_argv','args':{'argv':['/usr/bin/true']},'correlationId':'ticket-7'}"

static const char *metrics_of(const Stack *stack) {
    static Visitor *monitor;
    monitor = monitor ? monitor : visitor_person(stack, NULL);
    return visit_get(monitor, "/metrics").text;
}

static HttpReply submit(const Agent *agent, const char *request_id) {
    const Remote *remote = &agent->runner->remote;
    HttpCall call = {"POST",
                     format("%s/v1/runs/%s/ops", remote->url, agent->run),
                     HTTP_HEADERS({"X-Request-Id", request_id}),
                     "application/json",
                     bytes_of(quoted(DENIED_OP)),
                     .reach = REACH_PRIVATE};
    HttpReply reply;
    assert_ok(http_send(remote->client, test_arena(), &call, &reply));
    return reply;
}

static void assert_turned_away(const Agent *agent, int status, const char *why) {
    HttpReply reply = submit(agent, "refused");
    cr_assert_eq(reply.status, status, "%s", reply.body.data);
    assert_mentions(reply.body.data, why);
    cr_assert_str_eq(http_header(reply.headers, "Retry-After"), "1");
}

static void await_first(void *agent) {
    assert_json(agent_await(agent, "op0"), "{'status':'cancelled'}");
}

static void cancel_all(const Agent *agent, int count) {
    for (int i = 0; i < count; i++)
        assert_json(agent_call(agent, "POST", format("/ops/op%d/cancel", i), NULL), "{'status':'cancelled'}");
}

static void assert_logged(const Stack *stack, const char *correlation_id, const char *part) {
    Json *lines = json_new_array(test_arena());
    Bytes rest = bytes_trim(bytes_of(read_file(format("%s/logs/gateway.log", stack->directory))));
    for (Bytes text; bytes_split(&rest, '\n', &text);) {
        if (bytes_starts_with(text, "ready ")) /* its stdout is in the same file */
            continue;
        Json *line = NULL;
        assert_ok(json_parse(test_arena(), text, &line));
        json_append(lines, line);
    }
    assert_mentions(shown(find_match(lines, "{'correlationId':'%s'}", correlation_id)), part);
}

Test(limits, turn_a_flooding_org_away_and_leave_room_for_the_next) {
    Stack *stack =
        stack_private(TEXTS("--gateway-flag=--running-ops-max=5", "--gateway-flag=--requests-max=5",
                            "--gateway-flag=--log-requests", "--gateway-flag=--worker-wait=10m"));
    stack_apply(stack, NULL, NULL);
    Agent *flood = agent_start(stack), *quiet = agent_start(stack_add_org(stack, "quiet"));
    assert_json(agent_op(quiet, TICKETED_OP), "{'status':'ok'}");
    stack_drain_worker(stack);

    for (int i = 0; i < 4; i++)
        assert_json(agent_send(flood, format("op%d", i), TICKETED_OP), "{'status':'queued'}");
    assert_turned_away(flood, 429, "4 running ops");
    assert_json(agent_send(quiet, "op0", TICKETED_OP), "{'status':'queued'}");
    assert_turned_away(quiet, 503, "5 running ops");
    cancel_all(quiet, 1);

    TaskGroup waiting = {0};
    for (int i = 0; i < 4; i++)
        task_group_spawn(test_loop(), &waiting, await_first, flood);
    assert_eventually(mentions(metrics_of(stack), "capgate_http_requests_in_progress 4\n"));
    assert_turned_away(flood, 429, "4 requests in progress");
    cr_assert_str_eq(http_header(submit(quiet, "mine-1").headers, "X-Request-Id"), "mine-1");
    assert_exit(capgate(stack, "runs"), 0);
    cancel_all(flood, 4);
    task_group_wait(test_loop(), &waiting);
    HttpReply reply = submit(flood, "not \"fit\"");
    cr_assert_eq(reply.status, 200);

    assert_eventually(mentions(metrics_of(stack), "capgate_ops_running 0\n"));
    Texts wanted = TEXTS("capgate_http_refusals_total{reason=\"rate_limited\"} 2\n",
                         "capgate_ops_submitted_total{op=\"artifact_read\",status=\"denied\"} 2\n",
                         "capgate_op_attempts_total{op=\"exec_argv\",reason=\"ok\"} 1\n",
                         "capgate_op_duration_seconds_count{op=\"exec_argv\"} 6\n",
                         "capgate_worker_capacity 0\n", "\ncapgate_sequencing_delay_seconds ");
    for (size_t i = 0; i < wanted.count; i++)
        cr_assert(mentions(metrics_of(stack), wanted.items[i]), "%s", wanted.items[i]);
    assert_logged(stack, "mine-1", "200 ok");
    assert_logged(stack, "refused", "429 rate_limited");
    assert_logged(stack, http_header(reply.headers, "X-Request-Id"), " of demo ");
    assert_logged(stack, "ticket-7", "exec_argv: ok");
}

static const char *authority_in(const char *folder) {
    assert_exit(run(build_path("cmd/capgate"), "authority", folder, "--host", "127.0.0.1"), 0);
    return folder;
}

static HttpClient *trusting(const char *folder) {
    return http_client_new(test_loop(),
                           (TlsFiles){.authorities = bytes_of(read_file(format("%s/ca.pem", folder)))});
}

static bool reaches(HttpClient *client, const char *url, bool fresh) {
    HttpCall call = {.url = format("%s/healthz", url), .reach = REACH_PRIVATE, .fresh_connection = fresh};
    return succeeded(http_send(client, test_arena(), &call, &(HttpReply){0}));
}

static void install(const char *from, const char *to, const char *name) {
    write_file(to, name, read_file(format("%s/%s", from, name)));
}

static void renew_listener(const Stack *stack, const char *folder, const char *url) {
    HttpClient *old = trusting(folder);
    cr_assert(reaches(old, url, false));
    const char *next = authority_in(format("%s-next", folder)),
               *log = format("%s/logs/gateway.log", stack->directory);
    HttpClient *new = trusting(next);
    size_t logged = bytes_of(read_file(log)).size;
    install(next, folder, "gateway.pem");
    assert_eventually(mentions(read_file(log) + logged, "keeping the certificates"));
    cr_assert(reaches(old, url, true) && !reaches(new, url, true));
    install(next, folder, "gateway.key");
    assert_eventually(reaches(new, url, true));
    cr_assert(reaches(old, url, false) && !reaches(old, url, true));
    http_client_free(old);
    http_client_free(new);
}

Test(certificates, of_each_listener_change_without_a_restart_or_a_dropped_connection) {
    Stack *stack = stack_org(NULL, NULL);
    const char *machine = authority_in(format("%s/machine", scratch_folder()));
    /* `capgate dev` itself must trust this listener, to see that it is ready. */
    const char *people = scratch_folder();
    install(stack->directory, people, "ca.pem");
    install(format("%s/keys", stack->directory), people, "ca.key");
    authority_in(people);
    Stack *second =
        stack_second_gateway(stack, TEXTS(format("--tls-certificate=%s/gateway.pem", machine),
                                          format("--tls-key=%s/gateway.key", machine),
                                          format("--people-tls-certificate=%s/gateway.pem", people),
                                          format("--people-tls-key=%s/gateway.key", people)));
    pid_t pid = stack_pid(second, "gateway");
    renew_listener(second, people, text_at(second->context, "/apiUrl"));
    renew_listener(second, machine, text_at(second->context, "/runnerUrl"));

    const char *log = format("%s/logs/gateway.log", second->directory);
    size_t logged = bytes_of(read_file(log)).size;
    stack_signal(second, "gateway", SIGHUP);
    assert_eventually(mentions(read_file(log) + logged, "reloaded certificates"));
    cr_assert_eq(stack_pid(second, "gateway"), pid);
    assert_exit(background_finish(second->dev, SIGTERM), 0);
}

static const char *credentials_left(const Stack *stack) {
    Texts tables = TEXTS("certificates", "runners", "bootstrap_tokens", "tokens"), counts = {0};
    for (size_t i = 0; i < tables.count; i++)
        PUSH(test_arena(), &counts,
             format("(select count(*) from %s where org = '%s')", tables.items[i], stack->org));
    return stack_sql(stack, format("select %s", texts_join(test_arena(), counts, ", ")));
}

static void age_and_prune(const Stack *stack, int days) {
    Texts tables = TEXTS("certificates", "bootstrap_tokens", "tokens");
    for (size_t i = 0; i < tables.count; i++)
        stack_sql(stack, format("update %s set expires_at = now_ms() - %ld where org = '%s'", tables.items[i],
                                days * DAY_MS, stack->org));
    stack_sql(stack, format("set role capgate_gateway; select prune_credentials(%ld, 100)", 30 * DAY_MS));
}

Test(pruning, removes_expired_credentials_but_no_runner_that_has_a_run) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *worked = agent_start(stack);
    const char *used = text_at(bootstrap_token(stack, ""), "/token");
    cr_assert_not_null(visitor_enrol(stack, used)->id);
    bootstrap_token(stack, "");
    visitor_as(stack, "auditor");
    age_and_prune(stack, 29);
    cr_assert_str_eq(credentials_left(stack), "2|2|3|1");
    age_and_prune(stack, 31);
    assert_eventually(text_equal(credentials_left(stack), "0|1|1|0"));
    assert_json(visitor_enrol(stack, used)->enrolment, "{'reason':'unauthenticated'}");
    assert_exit(capgate(stack, "runs", "show", worked->run), 0);
    assert_exit(capgate(stack, "ledger", "verify"), 0);
}
