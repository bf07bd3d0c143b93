/* The dashboard's own files. They hold no data, so anyone may read them. */
#include "gateway/frame/gateway.h"
#include "lib/base/embedded.h"

#define CONTENT_POLICY \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " \
    "trusted-types 'none'"

static const char *media_type(const char *path) {
    static const TextPair types[] = {{".html", "text/html; charset=utf-8"},
                                     {".css", "text/css; charset=utf-8"},
                                     {".js", "text/javascript; charset=utf-8"},
                                     {".svg", "image/svg+xml"}};
    for (size_t i = 0; i < COUNT(types); i++)
        if (text_ends_with(path, types[i].key))
            return types[i].value;
    return "application/octet-stream";
}

static Result send_file(Request *request, const char *path) {
    const EmbeddedFile *file = embedded_dashboard;
    while (file->path && !text_equal(file->path, path))
        file++;
    if (!file->path)
        return fail(REASON_NOT_FOUND, "the dashboard has no such file");
    HttpRequest *http = request->http;
    const char *tag = text_format(request->arena, "\"%.32s\"", hash_hex(hash_of(file->content)).text);
    http_set_header(http, "Content-Security-Policy", CONTENT_POLICY);
    http_set_header(http, "Cross-Origin-Opener-Policy", "same-origin");
    http_set_header(http, "Referrer-Policy", "no-referrer");
    http_set_header(http, "Cache-Control", "no-cache");
    http_set_header(http, "ETag", tag);
    if (text_equal(http_header(http->headers, "If-None-Match"), tag))
        http_reply(http, 304, NULL, BYTES(""));
    else
        http_reply(http, 200, media_type(path), file->content);
    return ok();
}

static Result front_page(Request *request) {
    return send_file(request, "index.html");
}

static Result asset(Request *request) {
    return send_file(request, request_parameter(request, "path"));
}

const Route pages_routes[] = {
    {PEOPLE_LISTENER, "GET", "/", ALLOW_ANYONE, front_page, "The dashboard."},
    {PEOPLE_LISTENER, "GET", "/inspector/{path...}", ALLOW_ANYONE, asset, "One of the dashboard's files."},
    {0},
};
