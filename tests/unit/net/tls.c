#include "tests/support/clock.h"
#include "tests/unit/net/rig.h"

static void name_the_peer(HttpRequest *request, void *context) {
    (void)context;
    HttpPeer *peer;
    Result result = http_peer(request, &peer);
    http_reply(
        request, 200, NULL,
        bytes_of(failed(result) ? reason_name(result.reason) : peer_role_name(peer->leaf.identity.role)));
}

static Result visit(const HttpServer *server, HttpClient *client, HttpReply *reply) {
    return fetch(client, (HttpCall){.url = format("https://127.0.0.1:%d/", http_server_port(server))}, reply);
}

static const char *seen_as(const HttpServer *server, HttpClient *client) {
    HttpReply reply;
    assert_ok(visit(server, client, &reply));
    return reply.body.data;
}

Test(tls, a_client_is_known_only_by_a_current_certificate_of_our_authority) {
    TestAuthority ours = authority_named("ours"), namesake = authority_named("ours");
    int64_t now = wall_ms();
    HttpServer *server =
        serve((HttpServerOptions){.tls = issue(ours, PEER_GATEWAY, now, DAY_MS), .handler = name_the_peer});
    TlsFiles foreign = issue(namesake, PEER_WORKER, now, DAY_MS);
    foreign.authorities = ours.root.chain;
    TlsFiles with_own_root = foreign;
    with_own_root.certificate = bytes_of(format("%s%s", foreign.certificate.data, namesake.root.chain.data));
    const struct {
        TlsFiles tls;
        const char *seen;
    } cases[] = {
        {issue(ours, PEER_WORKER, now, DAY_MS), "worker"},
        {issue(ours, PEER_WORKER, now + 30 * SECOND_MS, DAY_MS), "worker"},
        {issue(ours, PEER_WORKER, now + HOUR_MS, DAY_MS), "clock_skew"},
        {issue(ours, PEER_WORKER, now - 2 * DAY_MS, DAY_MS), "certificate_invalid"},
        {{.authorities = ours.root.chain}, "unauthenticated"},
        {foreign, "certificate_invalid"},
        {with_own_root, "certificate_invalid"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *seen = seen_as(server, client_with(cases[i].tls));
        cr_assert_str_eq(seen, cases[i].seen, "case %zu: %s", i, seen);
    }
}

Test(tls, a_certificate_ends_on_an_open_connection_too) {
    TestAuthority ours = authority_named("ours");
    HttpServer *server = serve(
        (HttpServerOptions){.tls = issue(ours, PEER_GATEWAY, wall_ms(), DAY_MS), .handler = name_the_peer});
    HttpClient *client = client_with(issue(ours, PEER_WORKER, wall_ms(), HOUR_MS));
    cr_assert_str_eq(seen_as(server, client), "worker");
    clock_advance(HOUR_MS + SECOND_MS);
    cr_assert_str_eq(seen_as(server, client), "certificate_invalid");
    cr_assert_eq(http_server_connections(server), 1);
}

typedef struct {
    Signal released;
    bool over;
    int waiting, left;
} Waiters;

/* /wait replies once it is over, and /stream begins its reply before that. */
static void wait_as_peer(HttpRequest *request, void *context) {
    Waiters *waiters = context;
    HttpPeer *peer;
    if (text_equal(request->path, "/") || failed(http_peer(request, &peer))) {
        name_the_peer(request, NULL);
        return;
    }
    bool streams = text_equal(request->path, "/stream");
    if (streams)
        http_stream_begin(request, 200, NULL, -1);
    waiters->waiting++;
    http_wake_when_gone(request, &waiters->released);
    while (!waiters->over && !http_client_gone(request))
        signal_wait(request->loop, &waiters->released, MINUTE_MS);
    waiters->left += !waiters->over;
    if (!streams)
        http_reply(request, 200, NULL, BYTES("news"));
    else if (succeeded(http_stream_write(request, BYTES("news"))))
        http_stream_end(request);
}

typedef struct {
    HttpClient *client;
    const char *url;
    Result result;
    HttpReply reply;
} Waiter;

static void await_news(void *context) {
    Waiter *waiter = context;
    waiter->result = fetch(waiter->client, (HttpCall){.url = waiter->url}, &waiter->reply);
}

Test(tls, removing_an_authority_cuts_off_its_clients_and_no_others) {
    TestAuthority kept = authority_named("kept"), removed = authority_named("removed");
    TlsFiles narrow = issue(kept, PEER_GATEWAY, wall_ms(), DAY_MS), wide = narrow,
             staying = issue(kept, PEER_WORKER, wall_ms(), DAY_MS),
             leaving = issue(removed, PEER_WORKER, wall_ms(), DAY_MS);
    wide.authorities = bytes_of(format("%s%s", kept.root.chain.data, removed.root.chain.data));
    leaving.authorities = kept.root.chain;
    Waiters waiters = {0};
    HttpServer *server =
        serve((HttpServerOptions){.tls = wide, .handler = wait_as_peer, .context = &waiters});
    HttpClient *idle = client_with(leaving);
    cr_assert_str_eq(seen_as(server, idle), "worker");
    const char *wait = format("https://127.0.0.1:%d/wait", http_server_port(server)),
               *stream = format("https://127.0.0.1:%d/stream", http_server_port(server));
    Waiter calls[] = {{client_with(leaving), wait},
                      {client_with(leaving), stream},
                      {client_with(staying), wait},
                      {client_with(staying), stream}};
    for (size_t i = 0; i < COUNT(calls); i++)
        task_spawn(test_loop(), await_news, &calls[i]);
    assert_eventually(waiters.waiting == 4);

    assert_ok(http_server_reload_tls(server, narrow));
    assert_eventually(calls[0].result.reason && calls[1].result.reason && waiters.left == 2);
    cr_assert(calls[0].result.reason == REASON_CONNECTION_RESET, "%s", calls[0].result.message);
    cr_assert(calls[1].result.reason == REASON_CONNECTION_RESET, "%s", calls[1].result.message);
    assert_eventually(http_server_connections(server) == 2);
    cr_assert_str_eq(seen_as(server, idle), "certificate_invalid");

    waiters.over = true;
    signal_wake_all(&waiters.released);
    for (size_t i = 2; i < COUNT(calls); i++) {
        assert_eventually(calls[i].result.reason);
        assert_ok(calls[i].result);
        cr_assert_str_eq(calls[i].reply.body.data, "news");
    }
}

Test(tls, a_request_under_way_ends_with_its_certificate) {
    TestAuthority ours = authority_named("ours");
    Waiters waiters = {0};
    HttpServer *server = serve((HttpServerOptions){
        .tls = issue(ours, PEER_GATEWAY, wall_ms(), DAY_MS), .handler = wait_as_peer, .context = &waiters});
    TlsFiles lasting = issue(ours, PEER_WORKER, wall_ms(), DAY_MS),
             brief = issue(ours, PEER_WORKER, wall_ms(), HOUR_MS);
    const char *wait = format("https://127.0.0.1:%d/wait", http_server_port(server)),
               *stream = format("https://127.0.0.1:%d/stream", http_server_port(server));
    Waiter calls[] = {
        {client_with(brief), wait}, {client_with(brief), stream}, {client_with(lasting), stream}};
    for (size_t i = 0; i < COUNT(calls); i++)
        task_spawn(test_loop(), await_news, &calls[i]);
    assert_eventually(waiters.waiting == COUNT(calls));
    clock_advance(HOUR_MS + SECOND_MS);
    assert_eventually(calls[0].result.reason && calls[1].result.reason && waiters.left == 2);
    cr_assert(calls[0].result.reason == REASON_CONNECTION_RESET, "%s", calls[0].result.message);
    cr_assert(calls[1].result.reason == REASON_CONNECTION_RESET, "%s", calls[1].result.message);

    waiters.over = true;
    signal_wake_all(&waiters.released);
    assert_eventually(calls[2].result.reason);
    assert_ok(calls[2].result);
}

/* The listener need not have asked who a client is before its authority goes. */
static void name_the_peer_if_asked(HttpRequest *request, void *context) {
    if (text_equal(request->path, "/"))
        name_the_peer(request, context);
    else
        echo(request, context);
}

Test(tls, an_open_connection_is_verified_under_the_present_authorities) {
    TestAuthority ours = authority_named("ours");
    TlsFiles tls = issue(ours, PEER_GATEWAY, wall_ms(), DAY_MS), without = tls;
    without.authorities = authority_named("other").root.chain;
    HttpServer *server = serve((HttpServerOptions){.tls = tls, .handler = name_the_peer_if_asked});
    HttpClient *client = client_with(issue(ours, PEER_WORKER, wall_ms(), DAY_MS));
    HttpReply reply;
    assert_ok(fetch(client, (HttpCall){.url = format("https://127.0.0.1:%d/echo", http_server_port(server))},
                    &reply));
    assert_ok(http_server_reload_tls(server, without));
    cr_assert_str_eq(seen_as(server, client), "certificate_invalid");
    assert_ok(http_server_reload_tls(server, tls));
    cr_assert_str_eq(seen_as(server, client), "worker");
    cr_assert_eq(http_server_connections(server), 1);
}

Test(tls, a_renewed_client_certificate_is_used_at_once) {
    TestAuthority ours = authority_named("ours");
    HttpServer *server = serve(
        (HttpServerOptions){.tls = issue(ours, PEER_GATEWAY, wall_ms(), DAY_MS), .handler = name_the_peer});
    HttpClient *client = client_with((TlsFiles){.authorities = ours.root.chain});
    cr_assert_str_eq(seen_as(server, client), "unauthenticated");
    http_client_set_tls(client, issue(ours, PEER_WORKER, wall_ms(), DAY_MS));
    cr_assert_str_eq(seen_as(server, client), "worker");
    http_client_set_tls(client, issue(ours, PEER_GATEWAY, wall_ms(), DAY_MS));
    cr_assert_str_eq(seen_as(server, client), "gateway");
}

Test(tls, a_server_is_verified_and_can_change_its_certificate) {
    TestAuthority ours = authority_named("ours"), other = authority_named("other");
    TlsFiles trusting = {.authorities = ours.root.chain};
    HttpServer *server =
        serve((HttpServerOptions){.tls = issue(other, PEER_GATEWAY, wall_ms(), DAY_MS), .handler = echo});
    HttpReply reply;
    assert_fails(visit(server, client_with(trusting), &reply), REASON_TLS_FAILED, "is not trusted");
    cr_assert_not(reply.sent);
    assert_fails(visit(server, client_with((TlsFiles){0}), &reply), REASON_TLS_FAILED, "is not trusted");

    assert_ok(http_server_reload_tls(server, issue(ours, PEER_GATEWAY, wall_ms() + HOUR_MS, DAY_MS)));
    assert_fails(visit(server, client_with(trusting), &reply), REASON_CLOCK_SKEW, "check both clocks");
    assert_ok(http_server_reload_tls(server, issue(ours, PEER_GATEWAY, wall_ms() + 30 * SECOND_MS, DAY_MS)));
    assert_ok(visit(server, client_with(trusting), &reply));
    assert_fails(fetch(client_with(trusting),
                       (HttpCall){.url = format("https://localhost:%d/", http_server_port(server))}, &reply),
                 REASON_TLS_FAILED, "for another name");
    assert_fails(http_server_reload_tls(server, (TlsFiles){BYTES("junk"), ours.root.key}),
                 REASON_CERTIFICATE_INVALID, "do not load");
    assert_ok(visit(server, client_with(trusting), &reply));
}
