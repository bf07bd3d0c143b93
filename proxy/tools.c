#include "lib/wire/canonical.h"
#include "lib/wire/reply.h"
#include "proxy/tool.h"

enum { DECODED_BYTES_MAX = 256 * MIB };

Json *tool_with_vars(Arena *arena, const Json *definition, TextPairs vars) {
    Json *copy = json_clone(arena, definition);
    Bytes text = json_compact(arena, definition);
    for (size_t i = 0; json_type(copy) == JSON_OBJECT && i < vars.count; i++) {
        if (!bytes_contains(text, bytes_of(text_format(arena, "{vars.%s}", vars.items[i].key))))
            continue;
        Json *own = json_get(copy, "vars") ? json_get(copy, "vars") : json_set_object(copy, "vars");
        if (json_type(own) == JSON_OBJECT)
            json_set_text(own, vars.items[i].key, vars.items[i].value);
    }
    return copy;
}

Json *tools_document(Arena *arena, Tools tools) {
    Json *document = json_new_object(arena);
    for (size_t i = 0; i < tools.count; i++)
        json_add_member(document, bytes_of(tools.items[i].name), tools.items[i].definition);
    return document;
}

Result tools_decode(Arena *arena, const Json *document, Tools *tools) {
    *tools = (Tools){0};
    if (document && json_type(document) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST,
                    "tools: must be an object from each tool's name to its definition");
    size_t before = arena_size(arena);
    for (size_t i = 0; document && i < document->count; i++) {
        JsonMember member = document->items[i];
        Tool tool;
        TRY(in_context(tool_decode(arena, member.value, &tool, NULL), "tools.%s", member.key.data));
        if (!bytes_is(member.key, tool.name))
            return fail(REASON_INVALID_REQUEST, "tools.%s: its definition is named \"%s\"", member.key.data,
                        tool.name);
        if (arena_size(arena) - before > DECODED_BYTES_MAX)
            return fail(REASON_TOO_LARGE,
                        "the first %zu take more than %d MiB once compiled; share them among specialists",
                        i + 1, (int)(DECODED_BYTES_MAX / MIB));
        PUSH(arena, tools, tool);
    }
    tools->by_name = map_new_in(arena);
    for (size_t i = 0; i < tools->count; i++)
        map_put(tools->by_name, bytes_of(tools->items[i].name), &tools->items[i]);
    return ok();
}

Result tools_hash(Tools tools, Hash *hash) {
    AUTO_ARENA Arena *arena = arena_new();
    return canonical_hash(tools_document(arena, tools), NUMBERS_AS_DOUBLES, hash);
}

const Tool *tools_find(Tools tools, const char *name) {
    if (tools.by_name)
        return map_get(tools.by_name, bytes_of(name));
    for (size_t i = 0; i < tools.count; i++)
        if (text_equal(tools.items[i].name, name))
            return &tools.items[i];
    return NULL;
}

static const Shape listed_profile_shape =
    REPLY("ListedProfile", ToolProfile, ALWAYS(TEXTS, "methods", ToolProfile, methods),
          ALWAYS(TEXTS, "pathPrefixes", ToolProfile, path_prefixes));
static const Shape listed_mcp_shape =
    REPLY("ListedMcp", ToolMcp, ALWAYS(TEXT, "server", ToolMcp, server), IF_SET(TEXT, "tool", ToolMcp, tool));
const Shape listed_tool_shape = REPLY(
    "ListedTool", Tool, ALWAYS(TEXT, "name", Tool, name), IF_SET(TEXT, "description", Tool, description),
    IF_SET(ENUM, "effect", Tool, effect, tool_effect_names),
    IF_SET(TREE, "input", Tool, input, &any_object_shape), ALWAYS(INT, "timeoutMs", Tool, timeout_ms),
    IF_SET(POINTER, "profile", Tool, profile, &listed_profile_shape),
    IF_SET(BOOL, "usesWorkspace", Tool, uses_workspace),
    IF_SET(POINTER, "mcp", Tool, mcp, &listed_mcp_shape));

Json *tools_listing(Arena *arena, Tools tools, Texts allowed) {
    Json *listing = json_new_array(arena);
    Map *names = map_new_in(arena);
    for (size_t i = 0; i < allowed.count; i++)
        map_put(names, bytes_of(allowed.items[i]), listing);
    for (size_t i = 0; i < tools.count; i++)
        if (map_get(names, bytes_of(tools.items[i].name)))
            json_append(listing, shape_encode(arena, &listed_tool_shape, &tools.items[i]));
    return listing;
}
