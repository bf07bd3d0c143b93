#include "tests/unit/net/rig.h"

#include <string.h>
#include <unistd.h>

static const char *repeated(char byte, size_t size) {
    return memset(arena_alloc(test_arena(), size + 1, 1), byte, size);
}

Test(server, hands_over_the_target_as_sent_and_keeps_the_connection) {
    HttpServer *server = serve((HttpServerOptions){.handler = echo});
    HttpClient *client = client_with((TlsFiles){0});
    HttpReply reply;
    assert_ok(
        fetch(client, (HttpCall){.url = url_of(server, "/projects/team%2Fapp/../x?q=a%2Bb&q=c")}, &reply));
    cr_assert_str_eq(reply.body.data, "GET /projects/team%2Fapp/../x?q=a%2Bb&q=c .");
    assert_ok(fetch(client, (HttpCall){"PUT", url_of(server, "/"), .body = BYTES("hello")}, &reply));
    cr_assert_str_eq(reply.body.data, "PUT / hello.");
    cr_assert_eq(http_server_connections(server), 1);
}

Test(server, takes_a_body_in_slow_pieces_chunked_or_after_continue) {
    HttpServer *server = serve((HttpServerOptions){.handler = echo});
    const char *piece = repeated('x', 1000), *echoed = format("POST / %s.", repeated('x', 200000));
    AUTO_CLOSE int fd = dial(server);
    say(fd, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 200000\r\n\r\n");
    for (int i = 0; i < 200; i++) {
        say(fd, piece);
        task_sleep(test_loop(), 1);
    }
    assert_mentions(hear(fd, "x."), echoed);

    say(fd, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n");
    for (int i = 0; i < 200; i++)
        say(fd, format("3e8\r\n%s\r\n", piece));
    say(fd, "0\r\n\r\n");
    assert_mentions(hear(fd, "x."), echoed);

    say(fd, "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n");
    assert_mentions(hear(fd, "\r\n\r\n"), "100 Continue");
    say(fd, "hi");
    assert_mentions(hear(fd, "hi."), "POST / hi.");
}

Test(server, refuses_what_is_too_large_or_framed_twice) {
    HttpServer *server = serve((HttpServerOptions){.handler = echo});
    HttpClient *client = client_with((TlsFiles){0});
    HttpReply reply;
    size_t sizes[] = {MIB, MIB + 1, 8 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_ok(fetch(client,
                        (HttpCall){.url = url_of(server, "/"), .body = bytes_of(repeated('x', sizes[i]))},
                        &reply));
        cr_assert_eq(reply.status, i == 0 ? 200 : 413);
    }
    assert_mentions(reply.body.data, "\"reason\":\"too_large\"");
    assert_ok(fetch(client, (HttpCall){.url = url_of(server, "/a%00b")}, &reply));
    cr_assert_eq(reply.status, 400);
    AUTO_CLOSE int fd = dial(server);
    say(fd, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n");
    assert_mentions(hear(fd, NULL), "HTTP/1.1 400");
}

Test(server, closes_idle_and_dripping_connections) {
    HttpServer *server = serve((HttpServerOptions){.handler = echo, .idle_timeout_ms = SECOND_MS});
    AUTO_CLOSE int idle = dial(server), head = dial(server), body = dial(server);
    say(head, "GET / HTTP/1.1\r\nX-Slow: ");
    say(body, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 500000\r\n\r\n");
    assert_eventually(http_server_connections(server) == 3);
    for (int drips = 0; http_server_connections(server) > 0; drips++) {
        cr_assert(drips < 600, "%zu connections are still open", http_server_connections(server));
        send(head, "x", 1, MSG_NOSIGNAL);
        send(body, "x", 1, MSG_NOSIGNAL);
        task_sleep(test_loop(), 50);
    }
    cr_assert_str_eq(hear(idle, NULL), "");
}

Test(server, holds_connections_past_the_limit_in_the_queue) {
    HttpServer *server = serve((HttpServerOptions){.handler = echo, .connections_max = 2});
    AUTO_CLOSE int first = dial(server), second = dial(server), third = dial(server);
    say(third, "GET /third HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_eventually(http_server_connections(server) == 2);
    cr_assert_eq(task_wait_fd(test_loop(), third, READABLE, 200), 0);
    cr_assert_eq(task_wait_fd(test_loop(), second, READABLE, 1), 0);
    fd_close(&first);
    assert_mentions(hear(third, "/third"), "200 OK");
}

typedef struct {
    Signal released;
    int waiting;
    int left;
} Gate;

static void wait_at_gate(HttpRequest *request, void *context) {
    Gate *gate = context;
    if (text_equal(request->path, "/wait")) {
        gate->waiting++;
        http_wake_when_gone(request, &gate->released);
        signal_wait(request->loop, &gate->released, MINUTE_MS);
        gate->left += http_client_gone(request);
    }
    http_reply(request, 200, NULL, BYTES("done"));
}

Test(server, waiting_handlers_delay_nobody_outlast_the_idle_timeout_and_learn_of_hangups) {
    Gate gate = {0};
    HttpServer *server =
        serve((HttpServerOptions){.handler = wait_at_gate, .context = &gate, .idle_timeout_ms = SECOND_MS});
    int fds[100];
    for (size_t i = 0; i < COUNT(fds); i++)
        say(fds[i] = dial(server), "GET /wait HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_eventually(gate.waiting == COUNT(fds));
    HttpReply reply;
    assert_ok(fetch(client_with((TlsFiles){0}), (HttpCall){.url = url_of(server, "/now")}, &reply));
    task_sleep(test_loop(), 2500);
    close(fds[0]);
    for (size_t i = 1; i < COUNT(fds); i++) {
        assert_mentions(hear(fds[i], "done"), "200 OK");
        close(fds[i]);
    }
    cr_assert_eq(gate.left, 1);
}

typedef struct {
    int64_t moved;
    bool abandon;
    int64_t size;
} Flow;

static void pour(HttpRequest *request, void *context) {
    Flow *flow = context;
    static const char zeros[64 * KIB];
    http_stream_begin(request, 200, NULL, flow->size);
    for (; flow->moved < 64 * MIB; flow->moved += sizeof zeros)
        if (failed(http_stream_write(request, (Bytes){zeros, sizeof zeros})))
            return;
    if (!flow->abandon)
        http_stream_end(request);
}

static Result drink(const HttpServer *server, Flow *flow, int64_t *received) {
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply reply;
    TRY(http_open(client_with((TlsFiles){0}), test_arena(),
                  &(HttpCall){.url = url_of(server, "/"), .reach = REACH_PRIVATE}, &stream));
    TRY(http_await_reply(stream, &reply));
    task_sleep(test_loop(), 200);
    cr_assert(flow->moved < 32 * MIB, "the writer was not held back");
    *received = 0;
    for (Bytes piece = {.size = 1}; piece.size > 0; *received += (int64_t)piece.size)
        TRY(http_read(stream, &piece));
    return ok();
}

Test(server, streams_a_reply_at_the_readers_pace_and_never_passes_off_a_part) {
    Flow flow;
    HttpServer *server = serve((HttpServerOptions){.handler = pour, .context = &flow});
    int64_t sizes[] = {-1, 64 * MIB}, received;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        flow = (Flow){.size = sizes[i]};
        assert_ok(drink(server, &flow, &received));
        cr_assert_eq(received, 64 * MIB);
        flow = (Flow){.size = sizes[i], .abandon = true};
        assert_fails(drink(server, &flow, &received), REASON_CONNECTION_RESET,
                     "before its reply was complete");
    }
}

static void digest(HttpRequest *request, void *context) {
    size_t *largest = context;
    Hasher hasher = hasher_new();
    for (Bytes piece = {.size = 1}; piece.size > 0;) {
        assert_ok(http_read_piece(request, &piece));
        hasher_add(&hasher, piece);
        *largest = piece.size > *largest ? piece.size : *largest;
        task_yield(request->loop);
    }
    http_reply(request, 200, NULL, bytes_of(hash_text(hasher_finish(&hasher)).text));
}

Test(server, streams_an_upload_over_tls_in_bounded_pieces) {
    size_t largest = 0;
    TlsFiles tls = issue(authority_named("ours"), PEER_GATEWAY, wall_ms(), DAY_MS);
    HttpServer *server = serve((HttpServerOptions){.tls = tls, .handler = digest, .context = &largest});
    Random random = {4};
    for (int64_t announced = 0; announced <= 16 * MIB; announced += 16 * MIB) {
        AUTO_HTTP_STREAM HttpStream *stream = NULL;
        HttpCall call = {.url = format("https://127.0.0.1:%d/", http_server_port(server)),
                         .upload = true,
                         .upload_size = announced,
                         .reach = REACH_PRIVATE,
                         .timeout_ms = MINUTE_MS};
        assert_ok(http_open(client_with(tls), test_arena(), &call, &stream));
        Hasher hasher = hasher_new();
        for (size_t left = 16 * MIB; left > 0;) {
            static char bytes[300000];
            size_t size = 1 + random_below(&random, left < sizeof bytes ? left : sizeof bytes);
            memset(bytes, (int)random_below(&random, 256), size);
            hasher_add(&hasher, (Bytes){bytes, size});
            assert_ok(http_write(stream, (Bytes){bytes, size}));
            left -= size;
        }
        HttpReply reply;
        assert_ok(http_await_reply(stream, &reply));
        assert_ok(http_read_rest(stream, KIB, &reply.body));
        HashText wanted = hash_text(hasher_finish(&hasher));
        cr_assert_str_eq(reply.body.data, wanted.text);
    }
    cr_assert(largest <= 256 * KIB, "a piece had %zu bytes", largest);
}
