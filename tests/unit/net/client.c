#include "tests/unit/net/rig.h"

#include <stdlib.h>

Test(client, the_guard_holds_for_names_numbers_and_pooled_connections) {
    HttpServer *server = serve((HttpServerOptions){.handler = echo});
    HttpClient *client = client_with((TlsFiles){0});
    HttpReply reply;
    const char *hosts[] = {"127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"};
    for (size_t i = 0; i < COUNT(hosts); i++) {
        HttpCall call = {.url = format("http://%s:%d/", hosts[i], http_server_port(server))};
        assert_fails(http_send(client, test_arena(), &call, &reply), REASON_ADDRESS_NOT_ALLOWED, "loopback");
    }
    task_sleep(test_loop(), 20);
    cr_assert_eq(http_server_connections(server), 0);
    HttpCall call = {.url = url_of(server, "/"), .private_ranges = TEXTS("127.0.0.0/8")};
    assert_ok(http_send(client, test_arena(), &call, &reply));
    call.private_ranges = TEXTS("10.0.0.0/8");
    assert_fails(http_send(client, test_arena(), &call, &reply), REASON_ADDRESS_NOT_ALLOWED, "loopback");
    cr_assert_not(reply.sent);
}

Test(client, each_way_that_a_peer_fails_has_its_own_reason) {
    const struct {
        const char *reply;
        Reason reason;
    } cases[] = {
        {"", REASON_CONNECTION_RESET},
        {"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\nshort", REASON_CONNECTION_RESET},
        {"SSH-2.0-OpenSSH\r\n\r\n", REASON_INVALID_REPLY},
        {"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 20\r\n\r\nthis is not gzip....",
         REASON_INVALID_REPLY},
        {format("HTTP/1.1 200 OK\r\n\r\n%0200d", 0), REASON_TOO_LARGE},
    };
    HttpClient *client = client_with((TlsFiles){0});
    HttpReply reply;
    const char *url = NULL;
    for (size_t i = 0; i < COUNT(cases); i++) {
        url = serve_bytes(cases[i].reply);
        assert_fails(fetch(client, (HttpCall){.url = url, .reply_max = 100, .decompress = true}, &reply),
                     cases[i].reason, "127.0.0.1");
        cr_assert(reply.sent);
    }
    assert_fails(fetch(client, (HttpCall){.url = url}, &reply), REASON_CONNECTION_FAILED, "Cannot connect");
    cr_assert_not(reply.sent);
    assert_fails(fetch(client, (HttpCall){.url = url, .headers = HTTP_HEADERS({"A", "b\r\nC: d"})}, &reply),
                 REASON_INVALID_REQUEST, "line break");
}

static void cancel_on_arrival(HttpRequest *request, void *cancel) {
    if (text_equal(request->path, "/cancel"))
        http_cancel(cancel);
    Signal gone = {0};
    http_wake_when_gone(request, &gone);
    if (!http_client_gone(request))
        signal_wait(request->loop, &gone, MINUTE_MS);
}

Test(client, a_call_ends_at_its_deadline_or_when_cancelled) {
    HttpCancel cancel = {0};
    HttpServer *server = serve((HttpServerOptions){.handler = cancel_on_arrival, .context = &cancel});
    HttpClient *client = client_with((TlsFiles){0});
    HttpReply reply;
    assert_fails(fetch(client, (HttpCall){.url = url_of(server, "/"), .timeout_ms = 200}, &reply),
                 REASON_TIMEOUT, "200 ms");
    assert_fails(fetch(client, (HttpCall){.url = url_of(server, "/cancel"), .cancel = &cancel}, &reply),
                 REASON_CANCELLED, "");
    assert_eventually(http_server_connections(server) == 0);
}

Test(client, ignores_proxy_variables_and_redirects) {
    HttpServer *proxy = serve((HttpServerOptions){.handler = echo});
    setenv("http_proxy", url_of(proxy, "/"), 1);
    const char *url = serve_bytes(
        format("HTTP/1.1 302 Found\r\nLocation: %s\r\nContent-Length: 0\r\n\r\n", url_of(proxy, "/")));
    HttpReply reply;
    assert_ok(fetch(client_with((TlsFiles){0}), (HttpCall){.url = url}, &reply));
    cr_assert_eq(reply.status, 302);
    cr_assert_eq(http_server_connections(proxy), 0);
}
