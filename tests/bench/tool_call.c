/* A reading tool_call beside nginx adding the same header for the same vendor: the latency that
 * each adds, against one durable insert; and the memory that each needs for many slow calls at once. */
#include "certs/authority.h"
#include "cli/dev/ports.h"
#include "lib/net/server.h"
#include "lib/store/db.h"
#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"
#include "tests/support/agent.h"
#include "tests/support/vendors.h"

#include <signal.h>

typedef struct {
    HttpServer *server;
    const char *scheme;
    const char *url;
    const char *ca_file;
    size_t holding;
    Signal released;
} Vendor;

static void answer(HttpRequest *request, void *context) {
    Vendor *vendor = context;
    if (text_equal(request->path, "/slow")) {
        vendor->holding++;
        signal_wait(request->loop, &vendor->released, 5 * MINUTE_MS);
        vendor->holding--;
    }
    http_reply(
        request, text_equal(http_header(request->headers, "Authorization"), "Bearer " CANARY) ? 200 : 401,
        "application/json",
        BYTES("{\"id\":\"42\",\"name\":\"Ada Example\",\"email\":\"ada@example.com\",\"balance\":19.99}"));
}

static void vendor_start(Vendor *vendor, bool secure) {
    vendor->scheme = secure ? "https" : "http";
    Credential root, leaf;
    Authority *authority;
    assert_ok(authority_generate(test_arena(), "vendor", wall_ms(), DAY_MS, &root));
    assert_ok(authority_open(test_arena(), &root, &authority));
    CertificateOrder order = {{PEER_GATEWAY, "vendor"}, TEXTS("127.0.0.1"), wall_ms(), DAY_MS};
    assert_ok(authority_issue_credential(authority, test_arena(), &order, &leaf));
    HttpServerOptions options = {
        "127.0.0.1:0", {leaf.chain, leaf.key}, !secure, .handler = answer, .context = vendor};
    assert_ok(http_server_start(test_loop(), &options, &vendor->server));
    vendor->url = format("%s://127.0.0.1:%d", vendor->scheme, http_server_port(vendor->server));
    vendor->ca_file = write_file(scratch_folder(), "ca.pem", root.chain.data);
}

typedef struct {
    HttpClient *client;
    HttpCall call;
} Fetch;

static Result try_fetch(const Fetch *fetch) {
    AUTO_ARENA Arena *arena = arena_new();
    HttpReply reply;
    TRY(http_send(fetch->client, arena, &fetch->call, &reply));
    cr_assert_eq(reply.status, 200);
    return ok();
}

static void fetch_once(void *fetch) {
    assert_ok(try_fetch(fetch));
}

static Background *nginx_start(const Vendor *vendor, HttpClient *client, const char **url) {
    const char *program =
        file_exists("/usr/sbin/nginx") ? "/usr/sbin/nginx" : path_search(test_arena(), "nginx");
    if (!program) {
        report_skipped("a header added by nginx", "nginx");
        return NULL;
    }
    int64_t port = 0;
    assert_ok(port_choose(&port));
    const char *folder = scratch_folder();
    write_file(
        folder, "nginx.conf",
        format("daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }\n"
               "http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;\n"
               "  uwsgi_temp_path t; scgi_temp_path t; keepalive_requests 1000000;\n"
               "  upstream vendor { server 127.0.0.1:%d; keepalive 16; keepalive_requests 1000000; }\n"
               "  server { listen 127.0.0.1:%ld backlog=4096; location / { proxy_pass %s://vendor;\n"
               "    proxy_http_version 1.1; proxy_read_timeout 300s; proxy_set_header Connection '';\n"
               "    proxy_set_header Authorization 'Bearer %s'; } } }\n",
               http_server_port(vendor->server), port, vendor->scheme, CANARY));
    Background *nginx =
        background_start(TEXTS(program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"), (Texts){0});
    *url = format("http://127.0.0.1:%ld", port);
    assert_eventually(succeeded(try_fetch(&(Fetch){client, {.url = *url, .reach = REACH_PRIVATE}})));
    return nginx;
}

typedef struct {
    const Agent *agent;
    const char *op;
} Caller;

static Caller caller_of(const Agent *agent, const char *tool) {
    return (Caller){agent, quoted("%s", tool_op(tool, "{}"))};
}

static void call_once(void *context) {
    const Caller *caller = context;
    AUTO_ARENA Arena *arena = arena_new();
    RemoteCall call = {
        "POST",
        text_format(arena, "/v1/runs/%s/ops?waitMs=300000&id=%s", caller->agent->run, new_id(arena, "op")),
        bytes_of(caller->op), .wait_ms = 5 * MINUTE_MS};
    Json *line = NULL;
    assert_ok(remote_call(&caller->agent->runner->remote, arena, &call, &line));
    if (json_int_or(json_find(line, "/result/status"), 0) != 200)
        cr_assert_fail("%s", shown(line));
}

static void insert_once(void *db) {
    STATEMENT(insert_row, "INSERT INTO peer (content) VALUES (repeat('x', 500))");
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    assert_ok(db_query(db, arena, NULL, &insert_row, NO_PARAMS, &rows));
}

typedef struct {
    void (*step)(void *context);
    void *context;
    Samples samples;
} Contender;

/* In short turns, so that a machine whose speed drifts treats them alike. */
static void measure_in_turns(Contender *contenders, size_t count) {
    for (size_t turn = 0; turn < bench_rounds(20); turn++)
        for (Contender *one = contenders; one < contenders + count; one++) {
            Samples more = measure_calls(test_arena(), 20, 200, 0, one->step, one->context);
            for (size_t i = 0; i < more.count; i++)
                samples_add(test_arena(), &one->samples, more.items[i]);
        }
}

static void compare_latency(const Stack *stack, const char *scheme, Caller caller, Fetch direct,
                            Fetch *proxied) {
    stack_sql(stack, "CREATE TABLE peer (id bigserial PRIMARY KEY, content text)");
    Db *db;
    assert_ok(db_open(test_loop(), &(DbOptions){text_at(stack->context, "/databaseUrl")}, &db));
    Contender all[] = {{fetch_once, &direct}, {call_once, &caller}, {insert_once, db}, {fetch_once, proxied}};
    measure_in_turns(all, COUNT(all) - !proxied);
    db_close(db);
    double bare = samples_median(all[0].samples), ours = samples_median(all[1].samples);
    report_figure(&(Figure){format("a reading tool_call (%s), added latency", scheme), UNIT_NANOSECONDS,
                            ours - bare, "one durable insert", samples_median(all[2].samples), .at_most = 6});
    if (proxied)
        report_figure(&(Figure){format("a reading tool_call (%s), in all", scheme), UNIT_NANOSECONDS, ours,
                                "nginx, unrecorded", samples_median(all[3].samples)});
}

static double peak_while_holding(Vendor *vendor, size_t count, pid_t pid, TaskFunction *step, void *context) {
    TaskGroup group = {0};
    for (size_t i = 0; i < count; i++) {
        task_group_spawn(test_loop(), &group, step, context);
        if (i % 100 == 99 || i + 1 == count)
            assert_eventually(vendor->holding == i + 1);
    }
    signal_wake_all(&vendor->released);
    task_group_wait(test_loop(), &group);
    return process_peak_bytes(pid);
}

static void compare(bool secure) {
    Vendor vendor = {0};
    vendor_start(&vendor, secure);
    Stack *stack = stack_private(TEXTS(format("--gateway-flag=--vendor-ca-file=%s", vendor.ca_file)));
    const char *more =
        "{'auth':{'type':'bearer','secret':'key'},'redact':{'mask':['/email']},'timeoutMs':300000}";
    apply_tools(stack, tool_at("quick", vendor.url, more),
                tool_at("slow", format("%s/slow", vendor.url), more));
    stack_set_secret(stack, "key", CANARY);
    Agent *agent = agent_start(stack);
    HttpClient *client =
        http_client_new(test_loop(), (TlsFiles){.authorities = bytes_of(read_file(vendor.ca_file))});
    const char *nginx_url = NULL;
    Background *nginx = nginx_start(&vendor, client, &nginx_url);

    Fetch direct = {client,
                    {.url = vendor.url,
                     .headers = HTTP_HEADERS({"Authorization", "Bearer " CANARY}),
                     .reach = REACH_PRIVATE}};
    Fetch proxied = {client, {.url = nginx_url, .reach = REACH_PRIVATE, .timeout_ms = 5 * MINUTE_MS}};
    compare_latency(stack, vendor.scheme, caller_of(agent, "quick"), direct, nginx ? &proxied : NULL);

    size_t count = bench_rounds(1000);
    pid_t gateway = stack_pid(stack, "gateway");
    double ours =
        peak_while_holding(&vendor, count, gateway, call_once, (Caller[]){caller_of(agent, "slow")});
    const char *work = format("%zu slow calls in flight (%s), peak memory", count, vendor.scheme);
    report_figure(&(Figure){work, UNIT_BYTES, ours, .at_most = 150e6});
    if (nginx) {
        proxied.call.url = format("%s/slow", nginx_url);
        report_figure(
            &(Figure){work, UNIT_BYTES, ours, "nginx",
                      peak_while_holding(&vendor, count, background_pid(nginx), fetch_once, &proxied)});
        background_finish(nginx, SIGTERM);
    }
    http_client_free(client);
    http_server_stop(vendor.server);
}

Test(tool_call, to_a_plain_vendor) {
    compare(false);
}

Test(tool_call, to_a_vendor_over_tls) {
    compare(true);
}
