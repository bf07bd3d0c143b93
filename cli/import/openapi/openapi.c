#include "cli/import/openapi/openapi.h"

#include "cli/import/openapi/description.h"
#include "lib/wire/op.h"
#include "proxy/tool.h"

#include <string.h>

enum {
    TOOL_NAME_MAX = 64,
    NAME_HASH_DIGITS = 8,
    SECRET_STEM_MAX = 32,
    TITLE_MAX = 100,
    ABOUT_MAX = 2000,
    PATH_SIZE_MAX = 2048,
    OPERATIONS_MAX = 50000,
    DEFINITION_DEPTH_MAX = 56, /* with what a published folder wraps it in, within a gateway's default */
};

typedef LIST(Operation) Operations;

static Bytes cut(Bytes text, size_t size) {
    text = bytes_slice(text, 0, size);
    return bytes_slice(text, 0, utf8_whole_prefix(text));
}

static Result parse(Bytes text, Description *description) {
    Json *root = NULL;
    TRY(description_parse(description->arena, text, &root));
    description->root = root;
    const Json *version = json_get(root, "openapi") ?: json_get(root, "swagger");
    if (json_type(version) != JSON_STRING && json_type(version) != JSON_NUMBER)
        return UNFIT("it is not an API's description, which has the member \"openapi\" or \"swagger\"");
    if (bytes_is(version->text, "2.0") || bytes_is(version->text, "2"))
        description->version = SWAGGER_2;
    else if (bytes_is(version->text, "3.0") || bytes_starts_with(version->text, "3.0."))
        description->version = OPENAPI_3_0;
    else if (bytes_is(version->text, "3.1") || bytes_starts_with(version->text, "3.1."))
        description->version = OPENAPI_3_1;
    else
        return UNFIT("its version is %.20s, and only 2.0, 3.0 and 3.1 are supported", version->text.data);
    return ok();
}

/* Which tools it had is not known, so none is removed. */
static void skip_unnamed(Arena *arena, const char *label, Result cause, Import *import) {
    PUSH(arena, &import->skipped,
         (ImportSkip){text_from(arena, cut(bytes_of(label), TITLE_MAX)), text_copy(arena, cause.message)});
    import->partial = true;
}

static Result list_operations(Description *description, Operations *operations, Import *import) {
    Arena *arena = description->arena;
    Texts methods = TEXTS("get", "head", "options", "post", "put", "patch", "delete", "trace");
    const Json *paths = json_get(description->root, "paths");
    TRY(in_context(description_follow(description, &paths), "paths"));
    for (size_t i = 0; json_type(paths) == JSON_OBJECT && i < paths->count; i++) {
        const char *path = paths->items[i].key.data;
        const Json *item = json_at(paths, i);
        if (text_starts_with(path, "x-"))
            continue;
        description->spent_on_operation = 0;
        Result found = strlen(path) > PATH_SIZE_MAX ? UNFIT("its path has more than %d bytes", PATH_SIZE_MAX)
                                                    : description_follow(description, &item);
        if (failed(found)) {
            skip_unnamed(arena, path, found, import);
            continue;
        }
        for (size_t k = 0; k < methods.count; k++) {
            const Json *json = json_get(item, methods.items[k]);
            const char *method = json ? text_upper(arena, methods.items[k]) : NULL;
            found = json ? description_follow(description, &json) : ok();
            if (failed(found))
                skip_unnamed(arena, text_format(arena, "%s %s", method, path), found, import);
            else if (json)
                PUSH(arena, operations, (Operation){description, arena, method, path, item, json});
            TRY(description_spend(description, json_count(json)));
        }
        if (operations->count > OPERATIONS_MAX)
            return fail(REASON_TOO_LARGE, "it has more than %d operations", OPERATIONS_MAX);
    }
    return ok();
}

static const char *bare_name(const Operation *operation) {
    Arena *arena = operation->arena;
    Bytes id = bytes_slice(json_bytes(json_get(operation->json, "operationId")), 0, PATH_SIZE_MAX);
    const char *name = plain_name(arena, id.data ? text_from(arena, id) : "", "-");
    return *name
               ? name
               : plain_name(
                     arena,
                     text_format(arena, "%s %s", text_lower(arena, operation->method), operation->path), "-");
}

/* A name that is too long or not unique ends in a hash of the method and path, so that it does not depend on
 * the operations' order. Names that differ only in case would be one file on some disks. */
static void name_operations(Arena *arena, const char *prefix, Operations operations) {
    Map *seen = map_new_in(arena), *repeated = map_new_in(arena);
    for (size_t i = 0; i < operations.count; i++) {
        Operation *operation = &operations.items[i];
        operation->name = text_format(arena, "%s%s%s", prefix ?: "", prefix ? "_" : "", bare_name(operation));
        Bytes folded = bytes_of(text_lower(arena, operation->name));
        if (map_put(seen, folded, operation))
            map_put(repeated, folded, operation);
    }
    for (size_t i = 0; i < operations.count; i++) {
        Operation *operation = &operations.items[i];
        if (strlen(operation->name) <= TOOL_NAME_MAX && name_index(op_names, operation->name) < 0 &&
            !map_get(repeated, bytes_of(text_lower(arena, operation->name))))
            continue;
        Hash hash = hash_of(bytes_of(text_format(arena, "%s %s", operation->method, operation->path)));
        operation->name = text_format(arena, "%.*s_%.*s", TOOL_NAME_MAX - NAME_HASH_DIGITS - 1,
                                      operation->name, NAME_HASH_DIGITS, hash_hex(hash).text);
    }
}

/* Schemes take different values, so an API that uses several has a secret for each. */
static void name_secret(Description *description, const char *title, Operations operations) {
    const ImportOptions *options = description->options;
    Arena *arena = description->arena;
    const char *stem = options->prefix ?: text_lower(arena, plain_name(arena, title, "")), *first = NULL;
    if (strlen(stem) > SECRET_STEM_MAX)
        stem = text_before(arena, stem, "_");
    description->secret =
        options->secret ?: text_format(arena, "%.*s", SECRET_STEM_MAX, *stem ? stem : "api");
    for (size_t i = 0; i < operations.count && !options->secret; i++) {
        const char *scheme = NULL;
        const Json *scopes = NULL;
        description->spent_on_operation = 0;
        if (failed(operation_scheme(&operations.items[i], &scheme, &scopes)) || !scheme)
            continue;
        first = first ?: scheme;
        description->many_secrets |= !text_equal(first, scheme);
    }
}

/* --only takes a tool's name, with or without the prefix, or an operationId. */
static Result choose(Arena *arena, Texts only, Operations *operations) {
    Map *wanted = map_new_in(arena), *found = map_new_in(arena);
    Operations chosen = {0};
    Texts names = {0};
    for (size_t i = 0; i < only.count; i++)
        map_put(wanted, bytes_of(only.items[i]), wanted);
    for (size_t i = 0; i < operations->count; i++) {
        Operation *operation = &operations->items[i];
        Texts aliases =
            TEXTS(operation->name, bare_name(operation), json_get_text(operation->json, "operationId"));
        bool is_wanted = false;
        for (size_t k = 0; k < aliases.count; k++)
            if (map_get(wanted, bytes_of(aliases.items[k]))) {
                map_put(found, bytes_of(aliases.items[k]), operation);
                is_wanted = true;
            }
        if (is_wanted)
            PUSH(arena, &chosen, *operation);
        PUSH(arena, &names, operation->name);
    }
    for (size_t i = 0; i < only.count; i++)
        if (!map_get(found, bytes_of(only.items[i]))) {
            const char *nearest = texts_nearest(names, only.items[i]);
            return fail(REASON_NOT_FOUND, "--only: there is no operation \"%s\"%s", only.items[i],
                        nearest ? text_format(arena, "; did you mean \"%s\"?", nearest) : "");
        }
    *operations = chosen;
    return ok();
}

static const char *describe(const Operation *operation) {
    Arena *arena = operation->arena;
    Texts parts = {0}, keys = TEXTS("summary", "description");
    if (json_truth(json_get(operation->json, "deprecated")))
        PUSH(arena, &parts, "Deprecated.");
    for (size_t i = 0; i < keys.count; i++) {
        Bytes whole = json_bytes(json_get(operation->json, keys.items[i])), start = cut(whole, ABOUT_MAX);
        const char *part = start.size ? text_format(arena, "%.*s%s", BYTES_FORMAT(bytes_trim(start)),
                                                    start.size < whole.size ? "..." : "")
                                      : "";
        if (*part && !texts_contain(parts, part))
            PUSH(arena, &parts, part);
    }
    return parts.count ? texts_join(arena, parts, "\n\n")
                       : text_format(arena, "%s %s", operation->method, operation->path);
}

static Result check_definition(const Json *definition) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *saved = NULL;
    Tool tool = {0};
    Result parsed = json_parse_within(arena, json_compact(arena, definition), DEFINITION_DEPTH_MAX, &saved);
    if (parsed.reason == REASON_TOO_LARGE)
        return fail(REASON_TOO_LARGE, "its definition would be nested more than %d deep",
                    DEFINITION_DEPTH_MAX);
    TRY(parsed);
    return tool_decode(arena, saved, &tool, NULL);
}

static Result build_tool(Operation *operation) {
    Arena *arena = operation->arena;
    if (json_type(operation->json) != JSON_OBJECT)
        return UNFIT("it is %s, and not an operation", json_type_name(json_type(operation->json)));
    bool reads = texts_contain(TEXTS("GET", "HEAD", "OPTIONS"), operation->method);
    Json *tool = operation->tool =
        JSON_OF(arena, {"name", operation->name}, {"description", describe(operation)},
                {"effect", tool_effect_names[reads ? TOOL_READ : TOOL_WRITE]});
    Json *request = operation->request = json_set_object(tool, "request"), *definitions = NULL;
    json_set_text(request, "method", operation->method);
    operation->properties = json_new_object(arena);
    operation->required = json_new_array(arena);
    operation->inputs = map_new_in(arena);
    operation->definition_names = map_new_in(arena);
    operation->definition_of = map_new_in(arena);

    const char *base_url = NULL;
    Parameters swagger_body = {0};
    TRY(operation_base_url(operation, &base_url));
    TRY(operation_add_auth(operation, base_url));
    TRY(operation_add_parameters(operation, base_url, &swagger_body));
    TRY(in_context(operation_add_body(operation, swagger_body), "its body"));
    TRY(operation_add_reply(operation));
    TRY(operation_definitions(operation, &definitions));
    if (operation->description->options->allow_private_address)
        json_set_bool(tool, "allowPrivateAddress", true);

    /* An argument that has no place in the request is refused, and not dropped in silence. */
    json_set_text(tool, "inputDialect", "json-schema");
    Json *input = json_set_object(tool, "input");
    json_set_text(input, "type", "object");
    json_set(input, "properties", operation->properties);
    json_set(input, "required", operation->required->count ? operation->required : NULL);
    json_set_bool(input, "additionalProperties", false);
    json_set(input, "$defs", definitions->count ? definitions : NULL);
    return check_definition(tool);
}

static void note_once(Arena *arena, Map *noted, const char *note, Import *import) {
    if (note && !map_put(noted, bytes_of(note), import))
        PUSH(arena, &import->notes, text_copy(arena, note));
}

static void advise(Operation *operation, Map *noted, Import *import) {
    Description *description = operation->description;
    Arena *arena = description->arena;
    const Json *auth = json_get(operation->tool, "auth"), *scopes = NULL;
    const char *scheme = NULL;
    if (auth && succeeded(operation_scheme(operation, &scheme, &scopes)) && scheme)
        note_once(arena, noted, description_auth_advice(description, scheme, auth), import);
    if (!description->options->allow_private_address &&
        text_starts_with(json_get_text(operation->request, "url"), "http:"))
        note_once(arena, noted,
                  "Calls over plain HTTP will be refused. If the server is on a private address, import "
                  "with --allow-private-address.",
                  import);
}

static void advise_on_whole(Description *description, Import *import) {
    Arena *arena = description->arena;
    const ImportOptions *options = description->options;
    bool any_auth = false;
    for (size_t i = 0; i < import->tools.count; i++)
        any_auth |= json_get(import->tools.items[i], "auth") != NULL;
    description->spent_on_operation = 0;
    if (!any_auth && !options->auth)
        PUSH(arena, &import->notes,
             text_format(arena,
                         "These tools send no credential. To send one, import with --auth and one of %.300s.",
                         description_auth_choices(description)));
    const char *path = description_base_path(description);
    if (options->base_url && !strstr(options->base_url, path))
        PUSH(arena, &import->notes,
             text_format(arena,
                         "--base-url takes the place of the whole of the server's URL, whose path is %.200s.",
                         path));
}

Result openapi_import(Arena *arena, Bytes text, const ImportOptions *options, Import *import) {
    Description description = {arena, .options = options, .indexes = map_new_in(arena),
                               .files = map_new_in(arena)};
    Operations operations = {0};
    TRY(parse(text, &description));
    TRY(description_find_folder(&description));
    TRY(description_check_options(&description));
    const Json *info = json_get(description.root, "info");
    TRY(in_context(description_follow(&description, &info), "info"));
    const char *title = options->title ?: json_get_text(info, "title");
    title = title && *title ? text_from(arena, cut(bytes_of(title), TITLE_MAX)) : "Untitled API";
    *import =
        (Import){.source = options->prefix ? text_format(arena, "%s as %s", title, options->prefix) : title,
                 .partial = options->only.count > 0,
                 .keeps_most = !options->replace};
    TRY(list_operations(&description, &operations, import));
    name_operations(arena, options->prefix, operations);
    name_secret(&description, title, operations);
    if (options->only.count)
        TRY(choose(arena, options->only, &operations));
    Map *named = map_new_in(arena), *noted = map_new_in(arena);
    for (size_t i = 0; i < operations.count; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Operation *operation = &operations.items[i];
        operation->arena = scratch;
        description.spent_on_operation = 0;
        Result built = map_put(named, bytes_of(operation->name), operation)
                           ? UNFIT("another operation has its name")
                           : build_tool(operation);
        if (built.reason == REASON_USAGE || description.spent > DESCRIPTION_COST_MAX)
            return failed(built) ? built : description_spend(&description, 0);
        if (failed(built)) {
            const char *cause =
                text_format(arena, "%s %s: %s", operation->method, operation->path, built.message);
            PUSH(arena, &import->skipped, (ImportSkip){operation->name, cause});
            continue;
        }
        PUSH(arena, &import->tools, json_clone(arena, operation->tool));
        advise(operation, noted, import);
    }
    advise_on_whole(&description, import);
    return ok();
}
