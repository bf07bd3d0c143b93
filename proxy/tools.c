#include "lib/wire/canonical.h"
#include "proxy/tool.h"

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
        json_set(document, tools.items[i].name, tools.items[i].definition);
    return document;
}

Result tools_decode(Arena *arena, const Json *document, Tools *tools) {
    *tools = (Tools){0};
    if (document && json_type(document) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST,
                    "tools: must be an object from each tool's name to its definition");
    for (size_t i = 0; document && i < document->count; i++) {
        JsonMember member = document->items[i];
        Tool tool;
        TRY(in_context(tool_decode(arena, member.value, &tool, NULL), "tools.%s", member.key.data));
        if (!bytes_is(member.key, tool.name))
            return fail(REASON_INVALID_REQUEST, "tools.%s: its definition is named \"%s\"", member.key.data,
                        tool.name);
        PUSH(arena, tools, tool);
    }
    return ok();
}

Result tools_hash(Tools tools, Hash *hash) {
    AUTO_ARENA Arena *arena = arena_new();
    return canonical_hash(tools_document(arena, tools), NUMBERS_AS_DOUBLES, hash);
}

const Tool *tools_find(Tools tools, const char *name) {
    for (size_t i = 0; i < tools.count; i++)
        if (text_equal(tools.items[i].name, name))
            return &tools.items[i];
    return NULL;
}

Json *tools_listing(Arena *arena, Tools tools, Texts allowed) {
    Json *listing = json_new_array(arena);
    for (size_t i = 0; i < tools.count; i++) {
        const Tool *tool = &tools.items[i];
        if (!texts_contain(allowed, tool->name))
            continue;
        Json *entry = json_append_object(listing);
        json_set_text(entry, "name", tool->name);
        json_set_text(entry, "description", tool->description);
        json_set_text(entry, "effect", tool->effect ? tool_effect_names[tool->effect] : NULL);
        json_set(entry, "input", tool->input);
        json_set_int(entry, "timeoutMs", tool->timeout_ms);
        if (tool->profile) {
            Json *profile = json_set_object(entry, "profile");
            json_set(profile, "methods", json_new_texts(arena, tool->profile->methods));
            json_set(profile, "pathPrefixes", json_new_texts(arena, tool->profile->path_prefixes));
        }
    }
    return listing;
}
