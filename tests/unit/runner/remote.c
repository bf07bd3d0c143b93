/* The runner against a stand-in gateway that misbehaves as told. */
#include "lib/net/server.h"
#include "runner/mcp/content.h"
#include "runner/outputs.h"
#include "tests/support/check.h"

#include <fcntl.h>
#include <string.h>

#define PNG "\x89PNG\r\n\x1a\nimage"

typedef struct {
    int requests;
    int failures;        /* answered 503, or for content cut off, before any succeeds */
    const char *listed;  /* the one path under /files */
    const char *content; /* of every file and artifact */
    Bytes uploaded;
} StandIn;

static void handle(HttpRequest *request, void *context) {
    StandIn *gateway = context;
    bool failing = gateway->requests++ < gateway->failures;
    Bytes body;
    assert_ok(http_read_body(request, MIB, &body));
    gateway->uploaded = bytes_copy(test_arena(), body);
    if (text_ends_with(request->path, "/content")) {
        Bytes content = bytes_of(gateway->content);
        http_stream_begin(request, 200, NULL, (int64_t)content.size);
        assert_ok(http_stream_write(request, bytes_slice(content, 0, failing ? 4 : SIZE_MAX)));
        if (failing)
            task_sleep(request->loop, 50);
        else
            http_stream_end(request);
    } else if (failing) {
        http_reply(request, 503, "text/html", BYTES("<h1>No server is available</h1>"));
    } else {
        http_reply(request, 200, "application/json",
                   bytes_of(quoted("{'workspace':{'version':1},'files':[{'path':'%s','contentHash':'%s','"
                                   "mode':420,'modifiedAt':'2026-01-01T00:00:00Z'}]}",
                                   gateway->listed, hash_text(hash_of(BYTES("listed"))).text)));
    }
}

static void server_stop(void *server) {
    http_server_stop(server);
}

static void client_free(void *client) {
    http_client_free(client);
}

static HeldRun *run_on(Arena *arena, StandIn *gateway) {
    HttpServer *server = NULL;
    assert_ok(http_server_start(
        test_loop(),
        &(HttpServerOptions){"127.0.0.1:0", .plain = true, .handler = handle, .context = gateway}, &server));
    arena_defer(arena, server_stop, server);
    Runner *runner = NEW(arena, Runner);
    HttpClient *client = http_client_new(test_loop(), (TlsFiles){0});
    runner->loop = test_loop();
    runner->remote = (Remote){test_loop(), client, format("http://127.0.0.1:%d", http_server_port(server)),
                              .patience_ms = MINUTE_MS};
    arena_defer(arena, client_free, client);
    HeldRun *run = NEW(arena, HeldRun);
    *run = (HeldRun){.runner = runner, .arena = arena, .id = "run_1"};
    return run;
}

Test(remote, an_upload_and_a_download_that_break_off_arrive_whole) {
    StandIn gateway = {.failures = 2, .listed = "", .content = "0123456789"};
    AUTO_ARENA Arena *arena = arena_new();
    HeldRun *run = run_on(arena, &gateway);
    AUTO_CLOSE int source = open(write_file(scratch_folder(), "up", "whole"), O_RDONLY);
    assert_ok(run_call(run, arena, (RemoteCall){"PUT", "/files", .upload = &(Transfer){.fd = source}}, NULL));
    cr_assert(gateway.requests == 3 && bytes_is(gateway.uploaded, "whole"));

    gateway.requests = 0;
    const char *path = write_file(scratch_folder(), "down", "");
    AUTO_CLOSE int target = open(path, O_WRONLY);
    assert_ok(run_fetch_artifact(run, "art_1", &(Transfer){target, 0, hasher_new()}));
    cr_assert_eq(gateway.requests, 3);
    cr_assert_str_eq(read_file(path), gateway.content);
}

Test(remote, a_false_listing_or_false_bytes_write_nothing) {
    StandIn gateway = {.listed = "output/../../escaped", .content = "listed"};
    AUTO_ARENA Arena *arena = arena_new();
    HeldRun *run = run_on(arena, &gateway);
    const char *folder = scratch_folder();
    AUTO_CLOSE int out = open(folder, O_RDONLY | O_DIRECTORY);
    assert_fails(outputs_deliver(run, out), REASON_INVALID_REPLY, "no file under output/");
    gateway = (StandIn){.listed = "output/a", .content = "other"};
    assert_fails(outputs_deliver(run, out), REASON_HASH_MISMATCH, "output/a");
    Texts names = {0};
    assert_ok(directory_list_at(arena, out, ".", &names));
    cr_assert_eq(names.count, 0);
    gateway.content = "listed";
    assert_ok(outputs_deliver(run, out));
    cr_assert_str_eq(read_file(format("%s/a", folder)), "listed");
}

Test(remote, a_screenshot_is_fetched_and_shown_as_an_image) {
    StandIn gateway = {.content = PNG};
    AUTO_ARENA Arena *arena = arena_new();
    Json *line = json("{'status':'ok','evidence':{},'artifacts':[{'id':'art_1','kind':'screenshot'},"
                      "{'id':'art_2','kind':'trace'},{'id':'art_3','kind':'screenshot','size':99999999}]}");
    Json *result = content_of_result(run_on(arena, &gateway), arena, line, (Texts){0});
    assert_json(result, "{'content':[{'type':'text'},{'type':'image','mimeType':'image/png','data':'%s'}]}",
                base64_encode(arena, BYTES(PNG)));
    assert_mentions(text_at(result, "/content/0/text"), "over 5 MiB");
    cr_assert_not(mentions(text_at(result, "/content/0/text"), "evidence"));
    cr_assert_null(json_get(result, "structuredContent"));
}

Test(remote, an_image_that_a_model_would_refuse_is_not_shown) {
    AUTO_ARENA Arena *arena = arena_new();
    for (int side = 8000; side <= 8001; side++) {
        char png[] = "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0hh";
        char jpeg[] = "\xff\xd8\xff\xc4\0\4\x7f\x7f\xff\xff\xc2\0\x11\x08\0\1ww";
        Bytes images[] = {{png, sizeof png - 1}, {jpeg, sizeof jpeg - 1}};
        const char size[] = {(char)(side >> 8), (char)side};
        memcpy(png + images[0].size - sizeof size, size, sizeof size);
        memcpy(jpeg + images[1].size - sizeof size, size, sizeof size);
        for (size_t i = 0; i < COUNT(images); i++) {
            const char *data = base64_encode(arena, images[i]);
            Json *lines[] = {
                json("{'status':'ok','result':{'size':%zu,'contentBase64':'%s'}}", images[i].size, data),
                json("{'status':'ok','result':{'images':[{'data':'%s'}]}}", data)};
            for (size_t k = 0; k < COUNT(lines); k++) {
                Json *result = content_of_result(NULL, arena, lines[k], (Texts){0});
                const char *text = text_at(result, "/content/0/text");
                cr_assert_eq(json_count(json_get(result, "content")), side == 8000 ? 2 : 1, "%s", text);
                cr_assert(mentions(text, "8001 pixels") == (side == 8001) && !mentions(text, data), "%s",
                          text);
            }
        }
    }
}
