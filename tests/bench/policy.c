/* Decisions beside OPA on the same rules: in process, as dry runs over TLS, and as denied ops that are
 * recorded. */
#include "policy/decision.h"
#include "tests/bench/support/load.h"
#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"
#include "tests/support/agent.h"
#include "tests/support/person.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { CONNECTIONS = 32 };
#define NEED_OPA "opa on PATH (conda-forge has it)"

/* One rule set, said twice. The Rego is written so that OPA's own index applies to every rule. */
typedef struct {
    const char *policy;
    const char *rego_file;
    int tools;
} RuleSet;

static void add_rule(Buffer *json, Buffer *rego, const char *effect, int number, const char *when,
                     const char *body) {
    buffer_printf(json, "%s{'id':'r%d','effect':'%s','when':{%s}}", json->size ? "," : "", number, effect,
                  when);
    buffer_printf(rego, "%s contains 'r%d' if { %s }\n", effect, number, body);
}

/* Of every five rules, three are about one tool, one about a program and one about a file. */
static RuleSet rule_set(int count) {
    AUTO_BUFFER Buffer json = buffer_new(GIB), rego = buffer_new(GIB);
    buffer_append_text(&rego, "package capgate\n"
                              "decision := {'decision': 'deny', 'ruleId': min(deny)} if { count(deny) > 0 }\n"
                              "else := {'decision': 'require_approval', 'ruleId': min(require_approval)} if "
                              "{ count(require_approval) > 0 }\n"
                              "else := {'decision': 'allow', 'ruleId': min(allow)} if { count(allow) > 0 }\n"
                              "else := {'decision': 'deny', 'ruleId': '(default)'}\n");
    for (int i = 0; i < count; i += 5) {
        const char *when = format("'op':'tool_call','tool':'t%d'", i / 5);
        const char *body = format("input.op == 'tool_call'; input.args.tool == 't%d'", i / 5);
        add_rule(&json, &rego, "allow", i, when, body);
        add_rule(&json, &rego, "require_approval", i + 1, format("%s,'input':{'/amount':{'gt':10000}}", when),
                 format("%s; input.args.input.amount > 10000", body));
        add_rule(&json, &rego, "deny", i + 2, format("%s,'input':{'/currency':['XAU','XAG']}", when),
                 format("%s; input.args.input.currency in {'XAU', 'XAG'}", body));
        add_rule(&json, &rego, "allow", i + 3, format("'op':'exec_argv','executable':'/opt/p%d'", i),
                 format("input.op == 'exec_argv'; input.args.argv[0] == '/opt/p%d'", i));
        add_rule(&json, &rego, "allow", i + 4, format("'op':'artifact_read','path':'input/f%d'", i),
                 format("input.op == 'artifact_read'; input.args.path == 'input/f%d'", i));
    }
    return (RuleSet){format("{'rules':[%s]}", json.data),
                     write_file(scratch_folder(), "rules.rego", quoted("%s", rego.data)), count / 5};
}

static const char *payment(int tool, const char *currency) {
    return quoted("{'op':'tool_call','args':{'tool':'t%d','input':{'amount':20000,'currency':'%s'}}}", tool,
                  currency);
}

typedef struct {
    const Policy *policy;
    Facts facts;
} Trial;

enum { DECISIONS_A_STEP = 200 };

static void decide_many(void *context) {
    const Trial *trial = context;
    AUTO_ARENA Arena *arena = arena_new();
    for (int i = 0; i < DECISIONS_A_STEP; i++)
        if (policy_apply_rules(arena, trial->policy, &trial->facts).effect == EFFECT_DENY)
            cr_assert_fail("denied");
}

static double our_time(const RuleSet *rules, const char *line, const char **rule_id) {
    Op op;
    Trial trial = {.facts = {&op, &(Manifest){0}}};
    assert_ok(policy_compile(test_arena(), json("%s", rules->policy), &trial.policy, NULL));
    assert_ok(op_parse(test_arena(), bytes_of(line), &op));
    *rule_id = policy_apply_rules(test_arena(), trial.policy, &trial.facts).rule_id;
    return samples_median(measure_calls(test_arena(), 3, bench_rounds(200), 0, decide_many, &trial)) /
           DECISIONS_A_STEP;
}

static double opa_time(const char *opa, const RuleSet *rules, const char *line, const char *rule_id) {
    const char *input = write_file(scratch_folder(), "input.json", line);
    Ran answer = run(opa, "eval", "--format", "raw", "-d", rules->rego_file, "-i", input,
                     "data.capgate.decision.ruleId");
    cr_assert_str_eq(answer.out, format("%s\n", rule_id));
    Ran ran =
        run(opa, "bench", "--format", "json", "-d", rules->rego_file, "-i", input, "data.capgate.decision");
    Json *figures = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(ran.out), &figures));
    return json_double(json_find(figures, "/Extra/histogram_timer_rego_query_eval_ns_median"));
}

Test(policy, a_decision) {
    const char *opa = path_search(test_arena(), "opa"), *rule_id = NULL;
    RuleSet thousand = rule_set(1000), most = rule_set(10000);
    const char *const lines[][2] = {
        {"a tool_call", payment(100, "EUR")},
        {"an exec_argv", quoted("{'op':'exec_argv','args':{'argv':['/opt/p500']}}")},
        {"an artifact_read", quoted("{'op':'artifact_read','args':{'path':'input/f500'}}")}};
    for (size_t i = 0; i < COUNT(lines); i++) {
        double ours = our_time(&thousand, lines[i][1], &rule_id);
        const char *work = format("deciding %s over 1,000 rules", lines[i][0]);
        if (opa)
            report_figure(&(Figure){work, UNIT_NANOSECONDS, ours, "OPA's evaluation",
                                    opa_time(opa, &thousand, lines[i][1], rule_id), .at_most = 0.2});
        else
            report_skipped(work, NEED_OPA);
        report_figure(&(Figure){format("deciding %s over 10,000 rules", lines[i][0]), UNIT_NANOSECONDS,
                                our_time(&most, lines[i][1], &rule_id), "1,000 rules", ours, .at_most = 10});
    }
}

static int free_port(void) {
    AUTO_CLOSE int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    cr_assert(bind(probe, (struct sockaddr *)&address, size) == 0 &&
              getsockname(probe, (struct sockaddr *)&address, &size) == 0);
    return ntohs(address.sin_port);
}

static Background *opa_serve(const char *opa, const RuleSet *rules, const char **url) {
    const char *folder = scratch_folder(), *key = format("%s/key.pem", folder),
               *certificate = format("%s/cert.pem", folder);
    assert_exit(run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                    key, "-out", certificate),
                0);
    const char *address = format("127.0.0.1:%d", free_port());
    Background *server = background_start(TEXTS(opa, "run", "--server", "--skip-version-check", "--log-level",
                                                "error", "--addr", address, "--tls-cert-file", certificate,
                                                "--tls-private-key-file", key, rules->rego_file),
                                          (Texts){0});
    *url = format("https://%s/v1/data/capgate/decision", address);
    Remote remote = {
        test_loop(),
        http_client_new(test_loop(), (TlsFiles){.authorities = bytes_of(read_file(certificate))}), *url};
    RemoteCall call = {"POST", "", bytes_of(format("{\"input\":%s}", payment(10, "XAU")))};
    Json *reply = NULL;
    assert_eventually(succeeded(remote_call(&remote, test_arena(), &call, &reply)));
    assert_json(reply, "{'result':{'decision':'deny','ruleId':'r52'}}");
    http_client_free(remote.client);
    return server;
}

static int load_seconds(void) {
    return bench_rounds(100) < 100 ? 2 : 8;
}

static double wrk_rate(const char *url, const char *authorization, const char *body) {
    const char *script =
        write_file(scratch_folder(), "post.lua", format("wrk.method = 'POST'\nwrk.body = [[%s]]\n", body));
    Ran ran =
        run("wrk", "-t1", format("-c%d", CONNECTIONS), format("-d%ds", load_seconds()), "-s", script, "-H",
            "Content-Type: application/json", "-H", format("Authorization: %s", authorization), url);
    const char *rate = strstr(ran.out, "Requests/sec:");
    cr_assert(rate && !mentions(ran.out, "Non-2xx"), "%s%s", ran.out, ran.err);
    return strtod(rate + strlen("Requests/sec:"), NULL);
}

typedef struct {
    Agent *agent;
    Poster *poster;
    const char *line;
    int64_t until_ms;
    int64_t *denied;
} Sender;

static void send_denied_ops(void *context) {
    const Sender *sender = context;
    for (int number = 0; monotonic_ms() < sender->until_ms; number++, ++*sender->denied) {
        AUTO_ARENA Arena *arena = arena_new();
        const char *path = text_format(arena, "/v1/runs/%s/ops?id=op%d", sender->agent->run, number);
        Bytes reply = poster_post(sender->poster, test_loop(), path, sender->line);
        if (!bytes_contains(reply, BYTES("\"ruleId\":\"r52\"")))
            cr_assert_fail("not denied by its rule: %s", reply.data);
    }
}

static double denied_rate(const Stack *stack) {
    Sender senders[CONNECTIONS];
    int64_t denied = 0;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        Agent *agent = agent_start(stack);
        senders[i] = (Sender){agent, poster_connect(agent->runner), payment(10, "XAU"), .denied = &denied};
    }
    TaskGroup group = {0};
    int64_t started = monotonic_ms();
    for (size_t i = 0; i < CONNECTIONS; i++) {
        senders[i].until_ms = started + load_seconds() * SECOND_MS;
        task_group_spawn(test_loop(), &group, send_denied_ops, &senders[i]);
    }
    task_group_wait(test_loop(), &group);
    double rate = (double)denied * SECOND_MS / (double)(monotonic_ms() - started);
    cr_assert_str_eq(stack_sql(stack, "select count(*) from ops where status = 'denied'"),
                     format("%lld", (long long)denied));
    return rate;
}

static Stack *stack_with(const RuleSet *rules) {
    Stack *stack = stack_private((Texts){0});
    Texts names = {0};
    for (int i = 0; i < rules->tools; i++) {
        PUSH(test_arena(), &names, format("'t%d'", i));
        write_file(
            stack->config, format("tools/t%d.json", i),
            quoted(
                "{'name':'t%d','description':'Pay.','effect':'write','input':{'type':'object','properties':"
                "{'amount':{'type':'number'},'currency':{'type':'string'}}},'request':{'method':'POST',"
                "'url':'https://pay.example/','body':{'amount':'{amount}','currency':'{currency}'}}}",
                i));
    }
    stack_apply(
        stack,
        format("{'allowedOps':['tool_call'],'allowedTools':[%s]}", texts_join(test_arena(), names, ",")),
        rules->policy);
    return stack;
}

Test(policy, over_tls) {
    const char *opa = path_search(test_arena(), "opa"), *opa_url = NULL;
    if (!opa || !path_search(test_arena(), "wrk")) {
        report_skipped("dry-run decisions and denied ops over TLS", "wrk, and " NEED_OPA);
        return;
    }
    RuleSet rules = rule_set(100);
    Background *server = opa_serve(opa, &rules, &opa_url);
    double theirs = wrk_rate(opa_url, "none", format("{\"input\":%s}", payment(10, "XAU")));
    double their_bytes = process_peak_bytes(background_pid(server));
    background_finish(server, SIGTERM);

    Stack *stack = stack_with(&rules);
    Person *author = person_new(stack, "author", TEXTS("auditor"));
    assert_json(person_call(author, "POST", "/v1/decisions", payment(10, "XAU")),
                "{'decision':'deny','ruleId':'r52'}");
    double ours = wrk_rate(format("%s/v1/decisions", author->remote.url),
                           author->remote.headers.items[0].value, payment(10, "XAU"));
    report_figure(&(Figure){"dry-run decisions over TLS, 100 rules", UNIT_PER_SECOND, ours, "OPA", theirs,
                            .at_least = 2});
    report_figure(&(Figure){"the gateway's peak memory meanwhile", UNIT_BYTES,
                            process_peak_bytes(stack_pid(stack, "gateway")), "OPA", their_bytes,
                            .at_most = 1});
    report_figure(&(Figure){"denied ops, each durably recorded", UNIT_PER_SECOND, denied_rate(stack),
                            "OPA, unrecorded", theirs, .at_least = 0.5});
}
