/* What is read from an op and its facts once, for all rules. */
#include "lib/wire/url.h"
#include "policy/rule.h"

#include <string.h>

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

/* What the caller left unsaid of where a request goes is read from the op. */
static void complete_destination(Arena *arena, Facts *facts) {
    const Op *op = facts->op;
    Url url;
    if (op->url && !facts->host && succeeded(url_parse(arena, text_before(arena, op->url, "#"), &url))) {
        facts->host = url.host;
        facts->port = url.port;
        facts->url_path = facts->url_path ? facts->url_path : url.path;
    }
    facts->host = plain_host(arena, facts->host);
    facts->method = facts->method ? facts->method : op->method;
    if (!facts->method && op_spec(op->kind)->holds_requests && !facts->held)
        facts->method = "GET"; /* any other would be held */
    if (!facts->tool_effect && op->url && facts->method)
        facts->tool_effect =
            text_equal(facts->method, "GET") || text_equal(facts->method, "HEAD") ? "read" : "write";
}

Situation situation_of(Arena *arena, const Facts *facts) {
    const Op *op = facts->op;
    if (op->language) {
        Op *start = NEW(arena, Op);
        *start = *op;
        start->argv = op_argv(op, facts->manifest->allowed_executables);
        op = start;
    }
    Situation at = {.arena = arena,
                    .facts = *facts,
                    .op = op,
                    .spec = op_spec(op->kind),
                    .kinds = OP_BIT(op->kind),
                    .executable = op->argv.count ? op->argv.items[0] : NULL};
    complete_destination(arena, &at.facts);

    at.input = op->reference ? facts->referenced_body : op->body;
    bool has_body = op->reference || at.input || facts->body_is_file;
    if (json_type(at.input) == JSON_STRING) {
        Json *parsed = NULL;
        if (!facts->text_body_parsed)
            ignore(json_parse(arena, json_bytes(at.input), &parsed));
        at.input = parsed ? parsed : facts->text_body;
    }
    at.input_opaque = (has_body && !at.input) || facts->body_mislabelled;

    if (op->path)
        spellings_add_paths(
            arena, &at.paths,
            TEXTS(op->path_is_folder && *op->path ? text_format(arena, "%s/", op->path) : op->path));
    spellings_add_paths(arena, &at.paths, facts->read_paths);
    spellings_add_paths(arena, &at.paths, facts->sent_paths);
    spellings_add_paths(arena, &at.paths, facts->saved_paths);
    return at;
}
