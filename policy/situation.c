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

static void read_request(Situation *at) {
    const Op *op = at->op;
    read_url(at, op->url);
    at->method = at->method ? at->method : op->method;
    if (!at->method && at->spec->holds_requests && !at->facts->held)
        at->method = "GET"; /* any other would be held */
    if (!at->tool_effect && op->url && at->method)
        at->tool_effect = text_equal(at->method, "GET") || text_equal(at->method, "HEAD") ? "read" : "write";
    at->input = op->reference ? at->facts->referenced_body : op->body;
    at->input_opaque = op->reference && !at->input;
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
    *op = *facts->op;
    op->path = facts->resolved_path;
    Facts resolved = *facts;
    resolved.op = op;
    resolved.resolved_path = NULL;
    return resolved;
}

Situation situation_of(Arena *arena, const Facts *facts) {
    const Op *op = facts->op;
    Situation at = {.arena = arena,
                    .facts = facts,
                    .op = op,
                    .spec = op_spec(op->kind),
                    .tool = op->tool,
                    .executable = op->argv.count ? op->argv.items[0] : NULL,
                    .path = op->path,
                    .tool_effect = facts->tool_effect,
                    .host = facts->host,
                    .port = facts->port,
                    .method = facts->method,
                    .url_path = facts->url_path};
    read_request(&at);
    at.host = plain_host(arena, at.host);
    if (op->path_is_folder && *at.path)
        at.path = text_format(arena, "%s/", at.path);
    if (at.path)
        spellings_add_paths(arena, &at.paths, TEXTS(at.path));
    spellings_add_paths(arena, &at.paths, facts->read_paths);
    return at;
}
