/* What is read from an op and its facts once, for all rules. */
#include "lib/wire/url.h"
#include "policy/rule.h"

#include <string.h>

static void read_url(Situation *at, const char *text) {
    Url url;
    if (!text || at->host || failed(url_parse(at->arena, text_before(at->arena, text, "#"), &url)))
        return;
    at->host = url.host;
    at->port = url.port;
    at->url_path = at->url_path ? at->url_path : url.path;
}

static void read_http(Situation *at, const HttpRequestArgs *args) {
    read_url(at, args->url);
    at->method = at->method ? at->method : args->method;
    if (!at->tool_effect && args->url && at->method)
        at->tool_effect = text_equal(at->method, "GET") || text_equal(at->method, "HEAD") ? "read" : "write";
    at->input = args->request_ref ? at->facts->referenced_body : args->body;
    at->input_opaque = args->request_ref && !at->input;
    if (json_type(at->input) == JSON_STRING) {
        Json *parsed = NULL;
        if (!at->facts->text_body_parsed)
            ignore(json_parse(at->arena, json_bytes(at->input), &parsed));
        at->input = parsed ? parsed : at->facts->text_body;
        at->input_opaque = !at->input;
    }
    at->input_opaque |= at->facts->body_mislabelled;
}

/* In lower case, and without the dot that may end a name. */
static const char *plain_host(Arena *arena, const char *written) {
    char *host = text_lower(arena, written);
    if (text_ends_with(host, "."))
        host[strlen(host) - 1] = '\0';
    return host;
}

void spellings_add_paths(Arena *arena, Spellings *spellings, Texts paths) {
    for (size_t i = 0; i < paths.count; i++)
        PUSH(arena, spellings, spelling_of(arena, bytes_of(paths.items[i]), &(int64_t){PATTERN_STEPS_MAX}));
}

Facts facts_as_resolved(Arena *arena, const Facts *facts) {
    Op *op = NEW(arena, Op);
    *op = op_at_path(*facts->op, facts->resolved_path);
    Facts resolved = *facts;
    resolved.op = op;
    resolved.resolved_path = NULL;
    return resolved;
}

Situation situation_of(Arena *arena, const Facts *facts) {
    const Op *op = facts->op;
    Situation at = {arena,
                    facts,
                    op,
                    op_tool_name(op),
                    .tool_effect = facts->tool_effect,
                    .host = facts->host,
                    .port = facts->port,
                    .method = facts->method,
                    .url_path = facts->url_path};
    if (op->kind == OP_EXEC_ARGV)
        at.executable = op->exec.argv.items[0];
    else if (op->kind == OP_TOOL_CALL)
        at.input = op->tool.input;
    else if (op->kind == OP_HTTP_REQUEST)
        read_http(&at, &op->http);
    else if (op->kind == OP_BROWSER_STEP)
        read_url(&at, op->browser.url);
    at.host = plain_host(arena, at.host);
    at.path = op_path(op);
    if (op->kind == OP_ARTIFACT_LIST && *at.path)
        at.path = text_format(arena, "%s/", at.path);
    if (at.path)
        spellings_add_paths(arena, &at.paths, TEXTS(at.path));
    spellings_add_paths(arena, &at.paths, facts->read_paths);
    return at;
}
