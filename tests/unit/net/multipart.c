#include "lib/net/form.h"
#include "tests/unit/net/rig.h"

static void answer_with_the_file(HttpRequest *request, void *context) {
    (void)context;
    Bytes body;
    FormFields fields;
    assert_ok(http_read_body(request, MIB, &body));
    cr_assert(form_parse(test_arena(), http_header(request->headers, "Content-Type"), body, 2, &fields));
    http_reply(request, 200, "text/plain", fields.items[1].value);
}

/* libcurl may have asked for a part's bytes, and not yet have paused, when they come. */
Test(multipart, a_part_goes_out_at_whichever_turn_of_the_loop_it_comes) {
    HttpServer *server = serve((HttpServerOptions){.handler = answer_with_the_file});
    HttpClient *client = client_with((TlsFiles){0});
    HttpPart parts[] = {{"note", .value = BYTES("first")}, {"file", "a.txt", "text/plain", .size = 5}};
    for (int turns = 0; turns < 100; turns++) {
        HttpCall call = {.url = url_of(server, "/"),
                         .parts = {parts, COUNT(parts)},
                         .timeout_ms = MINUTE_MS,
                         .reach = REACH_PRIVATE,
                         .fresh_connection = true};
        AUTO_HTTP_STREAM HttpStream *stream = NULL;
        assert_ok(http_open(client, test_arena(), &call, &stream));
        for (int turn = 0; turn < turns % 20; turn++)
            task_yield(test_loop());
        HttpReply reply;
        assert_ok(http_write(stream, BYTES("hello")));
        assert_ok(http_await_reply(stream, &reply));
        assert_ok(http_read_rest(stream, KIB, &reply.body));
        cr_assert_str_eq(reply.body.data, "hello");
    }
}
