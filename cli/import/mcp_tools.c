#include "cli/import/mcp.h"

#include "cli/config/servers.h"
#include "lib/base/map.h"

#include <ctype.h>
#include <string.h>

enum { NAME_MAX_SIZE = 64, SUFFIX_DIGITS = 8 };

bool mcp_claims_to_read(const Json *claims) {
    return json_truth(json_get(claims, "readOnlyHint"));
}

static char *name_plain(Arena *arena, const char *prefix, const char *own) {
    char *name = text_format(arena, "%s_%s", prefix, own);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-.", *at))
            *at = '_';
    return name;
}

/* A name that had to be changed, and is too long or is another's too, ends in a hash of the server's own. So
 * no name depends on the order of the list. `uses` counts the plain names. */
static const char *name_for(Arena *arena, const char *prefix, const char *own, const Map *uses) {
    const char *name = name_plain(arena, prefix, own);
    bool changed = !text_equal(name + strlen(prefix) + 1, own);
    if (strlen(name) <= NAME_MAX_SIZE && (!changed || *(size_t *)map_get(uses, bytes_of(name)) == 1))
        return name;
    return text_format(arena, "%.*s_%.*s", NAME_MAX_SIZE - SUFFIX_DIGITS - 1, name, SUFFIX_DIGITS,
                       hash_hex(hash_of(bytes_of(own))).text);
}

static Map *count_uses(Arena *arena, const char *prefix, const McpToolList *list) {
    Map *uses = map_new_in(arena);
    for (size_t i = 0; i < list->tools.count; i++) {
        Bytes name = bytes_of(name_plain(arena, prefix, list->tools.items[i].name));
        if (!map_get(uses, name))
            map_put(uses, name, NEW(arena, size_t));
        ++*(size_t *)map_get(uses, name);
    }
    return uses;
}

static Json *definition_of(Arena *arena, const char *server, const char *name, const McpListedTool *tool) {
    const char *description = json_get_text(tool->listed, "description");
    const Json *claims = json_get(tool->listed, "annotations");
    Json *definition = JSON_OF(
        arena, {"name", name},
        {"description", description && *description ? description : json_get_text(tool->listed, "title")},
        {"effect", "write"}, {"inputDialect", "json-schema"});
    json_set(definition, "input", json_get(tool->listed, "inputSchema"));
    Json *mcp = JSON_OF(arena, {"server", server}, {"tool", tool->name});
    json_set_hash(mcp, "pinned", tool->pin);
    json_set(mcp, "claims", json_type(claims) == JSON_OBJECT ? claims : NULL);
    json_set(definition, "mcp", mcp);
    return definition;
}

Result mcp_server_check(Arena *arena, const char *path, const char *name, const Json *server, Tool *tool) {
    Json *listed = json_new_object(arena);
    json_set(listed, "inputSchema", JSON_OF(arena, {"type", "object"}));
    Json *sample = definition_of(arena, name, "sample", &(McpListedTool){"sample", listed, mcp_pin(listed)});
    return in_context(tool_decode(arena, tool_with_server(arena, sample, server), tool, NULL), "%s", path);
}

static const char *flaw_of(Arena *arena, const Json *definition, const Json *server) {
    AUTO_ARENA Arena *scratch = arena_new();
    Result decoded = tool_decode(scratch, tool_with_server(scratch, definition, server), &(Tool){0}, NULL);
    return failed(decoded) ? text_copy(arena, decoded.message) : NULL;
}

/* A reviewer's editor would not show them, and a model would read them. */
static bool hides_text(const Json *definition) {
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes text = json_compact(scratch, definition);
    return !bytes_is(text, text_printable(scratch, text));
}

/* What --only or --reads names, by either of a tool's names. */
typedef struct {
    const char *flag;
    Texts given;
    Map *found;
} Choice;

static Choice choice_new(Arena *arena, const char *flag, Texts values) {
    Choice choice = {flag, .found = map_new_in(arena)};
    for (size_t i = 0; i < values.count; i++) {
        Bytes rest = bytes_of(values.items[i]);
        for (Bytes part; bytes_split(&rest, ',', &part);)
            PUSH(arena, &choice.given, text_from(arena, bytes_trim(part)));
    }
    return choice;
}

static bool choice_takes(Choice *choice, const char *name, const char *own) {
    bool by_name = texts_contain(choice->given, name), by_own = texts_contain(choice->given, own);
    if (by_name)
        map_put(choice->found, bytes_of(name), choice);
    if (by_own)
        map_put(choice->found, bytes_of(own), choice);
    return by_name || by_own;
}

static Result choice_check(Arena *arena, const Choice *choice, Texts names) {
    for (size_t i = 0; i < choice->given.count; i++) {
        const char *word = choice->given.items[i], *nearest = texts_nearest(names, word);
        if (!map_get(choice->found, bytes_of(word)))
            return fail(
                REASON_USAGE, "--%s: the server has no tool %s%s", choice->flag, word,
                nearest ? text_format(arena, "; did you mean %s?", text_printable(arena, bytes_of(nearest)))
                        : "");
    }
    return ok();
}

Result mcp_tools_define(Arena *arena, const ImportOptions *options, const McpToolList *list, Import *import) {
    const Map *uses = count_uses(arena, import->source, list);
    Map *taken = map_new_in(arena);
    Choice only = choice_new(arena, "only", options->only),
           reads = choice_new(arena, "reads", options->reads);
    Texts names = {0};
    for (const McpListedTool *tool = list->tools.items; tool < list->tools.items + list->tools.count;
         tool++) {
        const char *name = name_for(arena, import->source, tool->name, uses);
        texts_append(arena, &names, TEXTS(name, tool->name));
        bool is_read = choice_takes(&reads, name, tool->name);
        if (only.given.count && !choice_takes(&only, name, tool->name))
            continue;
        Json *definition = definition_of(arena, import->source, name, tool);
        const char *flaw = tool->flaw ? tool->flaw
                           : map_get(taken, bytes_of(name))
                               ? "another of the server's tools has taken its name"
                               : flaw_of(arena, definition, import->server);
        if (flaw) {
            PUSH(arena, &import->skipped, (ImportSkip){name, flaw});
            continue;
        }
        map_put(taken, bytes_of(name), definition);
        PUSH(arena, &import->tools, definition);
        if (is_read || (options->claimed_reads && mcp_claims_to_read(json_find(definition, "/mcp/claims"))))
            PUSH(arena, &import->reads, name);
        if (hides_text(definition))
            PUSH(arena, &import->notes,
                 text_format(
                     arena,
                     "tools/%s.json has characters that an editor may not show, and a model would read.",
                     name));
    }
    TRY(choice_check(arena, &only, names));
    return choice_check(arena, &reads, names);
}
