/* Faults at moments that the fault run would hit only by luck. */
#include "tests/support/approvals.h"
#include "tests/support/sleeper.h"
#include "tests/support/vendors.h"

#include <signal.h>

static void kill_gateway(void *stack) {
    stack_signal(stack, "gateway", SIGKILL);
    stack_lapse_leases(stack);
}

static void write_under_a_dying_gateway(Stack *stack) {
    Receiver *vendor = receiver_start();
    apply_tools(stack,
                tool_at("pay", format("%s/pay", vendor->url),
                        "{'effect':'write','request':{'method':'POST'},'idempotencyKey':'{key}','input':"
                        "{'type':'object','properties':{'key':{'type':'string'}},'required':['key']}}"));
    Agent *agent = agent_start(stack);
    const char *pay = tool_op("pay", "{'key':'invoice-7'}");
    vendor->on_request = kill_gateway;
    vendor->context = stack;
    agent_send(agent, "first", pay);
    assert_json(agent_await(agent, "first"), "{'status':'failed','reason':'outcome_unknown'}");
    vendor->on_request = NULL;
    assert_json(agent_send(agent, "first", pay), "{'reason':'outcome_unknown'}");
    assert_json(agent_op(agent, pay), "{'reason':'idempotency_unresolved'}");
    assert_json(capgate(stack, "ops", "unresolved").lines, "[{'id':'first'}]");
    assert_exit(capgate(stack, "ops", "resolve", agent->run, "first", "--happened"), 0);
    assert_json(agent_op(agent, pay), "{'status':'ok','result':{'replayOf':{'opId':'first'}}}");
    cr_assert_eq(json_count(vendor->requests), 1);
}

/* A token endpoint whose refresh tokens are each good once. */
typedef struct {
    Stack *stack;
    int issued, asked;
    enum { ANSWERS, KILLS_BEFORE_ROTATING, KILLS_AFTER_ROTATING } next;
} Issuer;

static void issue(HttpRequest *request, void *context) {
    Issuer *issuer = context;
    Bytes form;
    assert_ok(http_read_body(request, MIB, &form));
    if (!text_equal(request->path, "/token"))
        return http_reply(request, 200, "application/json", BYTES("{}"));
    issuer->asked++;
    if (!mentions(form.data, format("refresh-token-%d", issuer->issued)))
        return http_reply(request, 400, "application/json", BYTES("{\"error\":\"invalid_grant\"}"));
    issuer->issued += issuer->next != KILLS_BEFORE_ROTATING;
    if (issuer->next != ANSWERS)
        kill_gateway(issuer->stack);
    issuer->next = ANSWERS;
    http_reply(request, 200, "application/json",
               bytes_of(quoted("{'access_token':'access-token-%d','token_type':'Bearer','expires_in':3600,"
                               "'refresh_token':'refresh-token-%d'}",
                               issuer->issued, issuer->issued)));
}

static void set_grant(const Issuer *issuer) {
    stack_set_secret(issuer->stack, "grant",
                     quoted("{'clientId':'ada','clientSecret':'" CANARY
                            "','refreshToken':'refresh-token-%d'}",
                            issuer->issued));
}

/* The dead gateway's lease on the token keeps others from refreshing. The test cuts it short. */
static Json *read_through_a_killed_refresh(const Agent *agent, const Issuer *issuer, const char *id) {
    int asked = issuer->asked;
    stack_sql(agent->stack, "update oauth_tokens set renew_at = 0, expires_at = 0");
    agent_send(agent, id, tool_op("books", "{}"));
    const char *attempt = format("select attempt from ops where id = '%s'", id);
    assert_eventually(text_equal(stack_sql(agent->stack, attempt), "2"));
    task_sleep(test_loop(), 300);
    cr_assert_eq(issuer->asked, asked + 1);
    stack_sql(agent->stack, "update oauth_tokens set leased_until = 0");
    return agent_await(agent, id);
}

static void refresh_under_a_dying_gateway(Stack *stack) {
    Issuer *issuer = NEW(test_arena(), Issuer);
    issuer->stack = stack;
    HttpServer *server = NULL;
    HttpServerOptions options = {"127.0.0.1:0", .plain = true, .handler = issue, .context = issuer};
    assert_ok(http_server_start(test_loop(), &options, &server));
    const char *url = format("http://127.0.0.1:%d", http_server_port(server));
    const char *auth =
        format("{'auth':{'type':'oauth2-refresh-token','secret':'grant','tokenUrl':'%s/token'}}", url);
    apply_tools(stack, tool_at("books", format("%s/books", url), auth));
    set_grant(issuer);
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, tool_op("books", "{}")), "{'status':'ok'}");

    issuer->next = KILLS_BEFORE_ROTATING;
    assert_json(read_through_a_killed_refresh(agent, issuer, "early"), "{'status':'ok'}");
    issuer->next = KILLS_AFTER_ROTATING;
    Json *lost = read_through_a_killed_refresh(agent, issuer, "late");
    assert_json(lost, "{'status':'failed','reason':'vendor_auth_failed'}");
    assert_mentions(text_at(lost, "/message"), "invalid_grant");
    set_grant(issuer);
    assert_json(agent_op(agent, tool_op("books", "{}")), "{'status':'ok'}");
}

Test(moments, a_gateway_is_killed_during_a_keyed_write_and_during_a_refresh) {
    Stack *stack = stack_private((Texts){0});
    write_under_a_dying_gateway(stack);
    stack->config = scratch_folder();
    refresh_under_a_dying_gateway(stack);
}

/* The next vote's commit loses its connection: before it takes effect, or while it then waits for a standby.
 */
static void lose_next_commit(const Stack *stack, bool after_it_took_effect) {
    stack_sql(stack,
              format("drop function if exists lose cascade; drop sequence if exists losses;"
                     "create sequence losses; create function lose() returns trigger language plpgsql"
                     " security definer as $$ begin if nextval('losses') = 1 then perform %s; end if;"
                     " return new; end $$; create constraint trigger lose after insert on approval_votes"
                     " initially deferred for each row execute function lose()",
                     after_it_took_effect ? "set_config('synchronous_commit', 'on', true)"
                                          : "pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"));
}

static void cut_off_waiting_commit(void *stack) {
    const char *cut =
        "select count(pg_terminate_backend(pid)) from pg_stat_activity where wait_event = 'SyncRep'";
    assert_eventually(text_equal(stack_sql(stack, cut), "1"));
}

Test(moments, a_vote_whose_commit_goes_unanswered_is_read_back) {
    Stack *stack = stack_private(TEXTS("--postgres-setting=synchronous_standby_names=absent",
                                       "--postgres-setting=synchronous_commit=local"));
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, REFUND_RULE("'count':2"));
    Agent *agent = agent_start(stack);
    const char *id = ask_approval(agent, "refund", refund_op(1));
    const char *const replies[] = {"{'state':'pending','approversNeeded':1}", "{'state':'approved'}"};
    for (size_t i = 0; i < COUNT(replies); i++) {
        Person *person = person_new(stack, format("approver-%zu", i), TEXTS("expert"));
        lose_next_commit(stack, false);
        assert_mentions(shown(cast_vote(person, id, "approve", NULL)), "did not record the decision");
        lose_next_commit(stack, true);
        TaskGroup cutter = {0};
        task_group_spawn(test_loop(), &cutter, cut_off_waiting_commit, stack);
        assert_json(cast_vote(person, id, "approve", NULL), "%s", replies[i]);
        task_group_wait(test_loop(), &cutter);
    }
    assert_json(agent_await(agent, "refund"), "{'status':'ok'}");
    cr_assert_str_eq(stack_sql(stack, "select count(*) from approval_votes"), "2");
    cr_assert_eq(json_count(vendor->requests), 1);
}

typedef struct {
    const Agent *agent;
    const char *op;
    HttpCancel hang_up;
    Result result;
    Json *line;
} Sender;

static void send_and_wait(void *context) {
    Sender *sender = context;
    RemoteCall call = {"POST", format("/v1/runs/%s/ops?waitMs=120000", sender->agent->run),
                       bytes_of(quoted("%s", sender->op)), .once = true, .cancel = &sender->hang_up};
    sender->result = remote_call(&sender->agent->runner->remote, test_arena(), &call, &sender->line);
}

Test(moments, a_cap_by_the_minute_holds_exactly_across_gateways) {
    Stack *stack = stack_org(NULL, NULL);
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL,
                     "{'id':'few','effect':'allow','when':{'tool':'crm_lookup'},'limit':{'perMinute':9}}");
    Stack *second = stack_second_gateway(stack, (Texts){0});
    /* Four runs, so that no run's lock puts the ops in line. */
    const Agent *agents[] = {agent_start(stack), agent_start(second), agent_start(stack),
                             agent_start(second)};
    Sender senders[40];
    TaskGroup group = {0};
    for (size_t i = 0; i < COUNT(senders); i++) {
        senders[i] = (Sender){agents[i % COUNT(agents)], tool_op("crm_lookup", "{}")};
        task_group_spawn(test_loop(), &group, send_and_wait, &senders[i]);
    }
    task_group_wait(test_loop(), &group);
    Json *lines = json("[]");
    for (size_t i = 0; i < COUNT(senders); i++) {
        assert_ok(senders[i].result);
        json_append(lines, senders[i].line);
    }
    cr_assert_eq(count_matches(lines, "{'status':'ok'}"), 9);
    cr_assert_eq(count_matches(lines, "{'status':'denied','reason':'rate_limited'}"), COUNT(senders) - 9);
    cr_assert_eq(json_count(vendor->requests), 9);
    background_finish(second->dev, SIGTERM);
}

Test(moments, twenty_long_ops_whose_clients_hang_up_at_once_all_finish) {
    Stack *stack = stack_org(NULL, NULL);
    const char *code = gate_code("", "");
    Agent *agent = agent_start(stack);
    Sender senders[20];
    TaskGroup group = {0};
    for (size_t i = 0; i < COUNT(senders); i++) {
        Json *op = set_members(json("%s", python_op(code)), json("{'id':'op-%zu'}", i));
        json_set_int(json_get(op, "args"), "timeoutMs", 3 * MINUTE_MS);
        senders[i] = (Sender){agent, shown(op)};
        task_group_spawn(test_loop(), &group, send_and_wait, &senders[i]);
    }
    assert_eventually(int_at(agent_call(agent, "GET", "", NULL), "/ops") == COUNT(senders));
    for (size_t i = 0; i < COUNT(senders); i++)
        http_cancel(&senders[i].hang_up);
    task_group_wait(test_loop(), &group);
    gate_open(code, COUNT(senders));
    for (size_t i = 0; i < COUNT(senders); i++) {
        assert_fails(senders[i].result, REASON_CANCELLED, "");
        assert_json(agent_await(agent, format("op-%zu", i)), "{'status':'ok','result':{'exitCode':0}}");
    }
    cr_assert_eq(count_matches(capgate(stack, "ops", "list", agent->run).lines, "{'attempt':1}"),
                 COUNT(senders));
}
