#include "cli/config/servers.h"

#include "lib/base/file.h"

static const char *const top_members[] = {
    "auth",   "allowPrivateAddress", "untrusted", "timeoutMs", "retries",
    "redact", "rateLimit",           "reply",     "vars",      NULL};
static const char *const for_readers[] = {"$schema", "description", NULL};

static Texts transport_members(Arena *arena) {
    Texts names = {0};
    for (const Field *field = tool_mcp_shape.fields; field->name; field++)
        if (!texts_contain(TEXTS("server", "tool", "pinned", "claims", "list"), field->name))
            PUSH(arena, &names, field->name);
    return names;
}

Json *server_file_schema(Arena *arena) {
    Json *schema = JSON_OF(arena, {"type", "object"}), *properties = json_set_object(schema, "properties");
    const Json *of_tool = json_get(shape_schema(arena, &tool_definition_shape), "properties");
    json_set_from(properties, of_tool, TEXTS("$schema"));
    json_set(properties, "description", JSON_OF(arena, {"type", "string"}, {"description", "For readers."}));
    json_set_from(properties, json_get(shape_schema(arena, &tool_mcp_shape), "properties"),
                  transport_members(arena));
    json_set_from(properties, of_tool, texts_of(top_members));
    json_set_bool(schema, "additionalProperties", false);
    return schema;
}

Result server_file_load(Arena *arena, const char *path, Source *server) {
    TRY(source_load(arena, path, server));
    if (json_type(server->json) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "%s: must be an object", path);
    Texts known = transport_members(arena);
    texts_append(arena, &known, texts_of(top_members));
    texts_append(arena, &known, texts_of(for_readers));
    const Json *redact = json_get(server->json, "redact");
    if (redact && json_type(redact) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "%s: redact: must be an object",
                    source_place(arena, server, redact));
    for (size_t i = 0; i < server->json->count; i++) {
        JsonMember member = server->json->items[i];
        if (texts_contain(known, member.key.data))
            continue;
        const char *nearest = texts_nearest(known, member.key.data);
        return fail(REASON_INVALID_REQUEST, "%s: %s: unknown field%s",
                    source_place(arena, server, member.value), member.key.data,
                    nearest ? text_format(arena, "; did you mean \"%s\"?", nearest) : "");
    }
    return ok();
}

const char *server_file_of(Arena *arena, const Source *tool) {
    const char *name = json_find_text(tool->json, "/mcp/server");
    if (!name || !secret_name_valid(name))
        return NULL;
    const char *folder = path_directory(arena, tool->path);
    folder = text_equal(path_base(folder), "tools") ? path_directory(arena, folder)
                                                    : path_join(arena, folder, "..");
    return path_join(arena, folder, text_format(arena, "servers/%s.json", name));
}

static void inherit(Json *heir, const char *pointer, const Json *server, Texts names, Texts *inherited) {
    for (size_t i = 0; i < names.count; i++) {
        if (json_get(heir, names.items[i]) || !json_get(server, names.items[i]))
            continue;
        json_set(heir, names.items[i], json_clone(heir->arena, json_get(server, names.items[i])));
        PUSH(heir->arena, inherited, text_format(heir->arena, "%s/%s", pointer, names.items[i]));
    }
}

/* A tool that hides one more field must not uncover those that its server hides. Only `keep` is replaced. */
static void add_redaction(Json *own, const Json *shared) {
    for (size_t i = 0; json_type(own) == JSON_OBJECT && i < json_count(shared); i++) {
        JsonMember member = shared->items[i];
        Json *list = json_get(own, member.key.data);
        if (!list || json_type(member.value) != JSON_ARRAY)
            json_set(own, member.key.data, json_clone(own->arena, member.value));
        else if (json_type(list) == JSON_ARRAY && !text_equal(member.key.data, "keep"))
            for (size_t j = 0; j < json_count(member.value); j++)
                json_append(list, json_clone(own->arena, json_at(member.value, j)));
    }
}

/* `inherited` gets a pointer to each member that came from the server. */
static const Json *with_server(Arena *arena, const Json *tool, const Json *server, Texts *inherited) {
    if (json_type(json_get(tool, "mcp")) != JSON_OBJECT)
        return tool;
    Json *whole = json_clone(arena, tool), *mcp = json_get(whole, "mcp");
    add_redaction(json_get(whole, "redact"), json_get(server, "redact"));
    inherit(mcp, "/mcp", server, transport_members(arena), inherited);
    inherit(whole, "", server, texts_of(top_members), inherited);
    /* A server's limit is one for all its tools. */
    Json *limit = json_get(whole, "rateLimit");
    if (texts_contain(*inherited, "/rateLimit") && json_type(limit) == JSON_OBJECT &&
        !json_get(limit, "group"))
        json_set(limit, "group", json_get(mcp, "server"));
    return whole;
}

const Json *tool_with_server(Arena *arena, const Json *tool, const Json *server) {
    return with_server(arena, tool, server, &(Texts){0});
}

Result tool_file_decode(Arena *arena, const Source *source, const Source *server, TextPairs vars,
                        Tool *tool) {
    Texts inherited = {0};
    const Json *culprit = NULL;
    Json *definition = tool_with_vars(
        arena, server ? with_server(arena, source->json, server->json, &inherited) : source->json, vars);
    Result decoded = tool_decode(arena, definition, tool, &culprit);
    for (size_t i = 0; failed(decoded) && i < inherited.count; i++)
        if (source_holds(&(Source){.json = json_find(definition, inherited.items[i])}, culprit))
            return source_blame(server, &culprit, decoded);
    return source_blame(source, &culprit, decoded);
}
