/* An operation's body. JSON and text are the input `body`, a raw file is `file`, and each field of a form is
 * an input of its own. */
#include "cli/import/openapi/description.h"

#include "proxy/template.h"

#include <string.h>

#define FILE_ADVICE "A file: its path in the workspace, or an artifact's id."

enum { FIELDS_MAX = 1000 };

/* Of those that an operation takes, the first in this order is used. */
typedef enum { BODY_JSON, BODY_MULTIPART, BODY_FORM, BODY_TEXT, BODY_FILE, BODY_UNSUPPORTED } BodyKind;

typedef struct {
    BodyKind kind;
    const char *type; /* NULL for a range of types */
    const Json *schema, *encodings;
    const char *about;
    bool required;
    bool uploads; /* a multipart form with a file, which no other kind can carry */
    int rank;
} Body;

static Result has_file_field(Operation *operation, const Json *schema, bool *found) {
    DeclaredMembers members = {0};
    TRY(operation_members(operation, schema, true, &members));
    for (MapCursor at = {0}; !*found && map_next(members.schemas, &at);) {
        const Json *member = at.value;
        TRY(description_follow(operation->description, &member));
        *found = declares_bytes(member) || declares_bytes(json_get(member, "items"));
    }
    return ok();
}

/* Within a kind, the lowest is used. A JSON Patch is a list, though Kubernetes offers it for an object. */
static int rank_of(const char *type, const char *essence, const Json *schema) {
    if (text_equal(essence, "application/json"))
        return text_equal(type, essence) ? 0 : 1;
    return text_equal(essence, "application/json-patch+json") && !declares_type(schema, "array") ? 3 : 2;
}

static Result classify(Operation *operation, const char *type, const Json *media, Body *best) {
    const Json *schema = json_get(media, "schema"), *target = schema;
    TRY(description_spend(operation->description, strlen(type)));
    TRY(description_follow(operation->description, &target));
    const char *essence = media_essence(operation->arena, type);
    bool range = strchr(essence, '*');
    BodyKind kind = BODY_FILE;
    if (text_starts_with(essence, "multipart/"))
        kind = text_equal(essence, "multipart/form-data") ? BODY_MULTIPART : BODY_UNSUPPORTED;
    else if (text_equal(essence, "application/x-www-form-urlencoded"))
        kind = BODY_FORM;
    else if (declares_bytes(target))
        kind = BODY_FILE;
    else if (media_is_json(essence) || (text_equal(essence, "*/*") && schema))
        kind = BODY_JSON;
    else if (media_is_text(essence))
        kind = BODY_TEXT;
    bool uploads = false;
    if (kind == BODY_MULTIPART)
        TRY(has_file_field(operation, schema, &uploads));
    int rank = rank_of(type, essence, target);
    if (!best->uploads && (uploads || kind < best->kind || (kind == best->kind && rank < best->rank)))
        *best = (Body){kind,        range ? NULL : type, schema,  json_get(media, "encoding"),
                       best->about, best->required,      uploads, rank};
    return ok();
}

static const char *file_about(Arena *arena, const char *about) {
    return about ? text_format(arena, "%s\n\n" FILE_ADVICE, about) : FILE_ADVICE;
}

/* Braces would make a template of it. */
static Result set_content_type(Operation *operation, const char *type) {
    if (type && strpbrk(type, "{}"))
        return UNFIT("its media type holds a brace");
    if (type)
        json_set_text(operation_group(operation, "headers"), "Content-Type", type);
    return ok();
}

/* `declared` is Swagger's parameter, or the field's encoding. */
static Result add_field(Operation *operation, BodyKind kind, const char *name, const Json *schema,
                        const Json *declared, bool required) {
    Arena *arena = operation->arena;
    const Json *target = schema;
    TRY(description_follow(operation->description, &target));
    if (json_truth(json_get(schema, "readOnly")) || json_truth(json_get(target, "readOnly")))
        return ok();
    const Json *element = declares_type(target, "array") ? json_get(target, "items") : target;
    bool many = element != target;
    TRY(description_follow(operation->description, &element));
    /* In 3.1, a part of which nothing is said is a file. */
    bool is_file = kind == BODY_MULTIPART &&
                   (declares_bytes(element) ||
                    (operation->description->version == OPENAPI_3_1 && json_count(element) == 0));
    Json *converted = NULL;
    const char *about = NULL;
    TRY(operation_schema(operation, schema, &converted));
    if (is_file) {
        about = file_about(arena, json_get_text(converted, "description"));
        converted = JSON_OF(arena, {"type", many ? "array" : "string"});
        json_set(converted, "items", many ? JSON_OF(arena, {"type", "string"}) : NULL);
    } else if (kind == BODY_FORM || operation->description->version == SWAGGER_2 ||
               json_get(declared, "style")) {
        TRY(operation_set_style(operation, name, declared, converted));
    }
    const char *place =
        template_place(arena, operation_add_input(operation, name, "form", converted, about,
                                                  required && !operation_sends_token(operation, name)));
    if (kind == BODY_FORM) {
        json_set_text(operation_group(operation, "form"), name, place);
        return ok();
    }
    const char *type = json_get_text(declared, "contentType") ?: json_get_text(element, "contentMediaType");
    Json *parts =
        json_get(operation->request, "multipart") ?: json_set_array(operation->request, "multipart");
    json_append(parts, JSON_OF(arena, {"name", name}, {is_file ? "file" : "value", place},
                               {"contentType", type && !strpbrk(type, ",*{}") ? type : NULL}));
    return ok();
}

/* A form that names no fields takes one object, and sends each of its members. */
static Result add_open_form(Operation *operation, const Body *body) {
    Arena *arena = operation->arena;
    Json *schema = NULL;
    TRY(operation_schema(operation, body->schema, &schema));
    const char *input =
        operation_add_input(operation, "body", "request", schema, body->about, body->required);
    json_set_text(operation_group(operation, "styles"), input, "repeat");
    if (body->kind == BODY_FORM)
        json_set_text(operation_group(operation, "form"), input, template_place(arena, input));
    else
        json_append(json_set_array(operation->request, "multipart"),
                    JSON_OF(arena, {"name", input}, {"value", template_place(arena, input)}));
    return ok();
}

static Result add_form(Operation *operation, const Body *body) {
    DeclaredMembers members = {0};
    TRY(operation_members(operation, body->schema, true, &members));
    if (map_count(members.schemas) > FIELDS_MAX)
        return fail(REASON_TOO_LARGE, "it has more than %d fields", FIELDS_MAX);
    const Json *whole = body->schema;
    TRY(description_follow(operation->description, &whole));
    /* A form that is said to be a file has one part, by custom of this name. */
    if (body->kind == BODY_MULTIPART && declares_bytes(whole))
        return add_field(operation, body->kind, "file", whole, NULL, true);
    if (map_count(members.schemas) == 0)
        return add_open_form(operation, body);
    for (MapCursor at = {0}; map_next(members.schemas, &at);) {
        const char *name = text_from(operation->arena, at.key);
        TRY(in_context(add_field(operation, body->kind, name, at.value,
                                 description_member(operation->description, body->encodings, at.key),
                                 map_get(members.required, at.key)),
                       "field %.100s", name));
    }
    return ok();
}

static Result add_body(Operation *operation, const Body *body) {
    Arena *arena = operation->arena;
    Json *schema = JSON_OF(arena, {"type", "string"});
    const char *input = NULL, *about = body->about;
    TRY(description_spend(operation->description, bytes_of(about).size));
    switch (body->kind) {
    case BODY_UNSUPPORTED:
        return UNFIT("its media type is not supported");
    case BODY_FORM:
    case BODY_MULTIPART:
        return add_form(operation, body);
    case BODY_FILE:
        input = operation_add_input(operation, "file", "request", schema, file_about(arena, about), true);
        json_set_text(operation->request, "bodyFile", template_place(arena, input));
        return set_content_type(operation, body->type);
    case BODY_TEXT:
        about = text_format(arena, "%s%sThe whole body, as %s.", about ?: "", about ? "\n\n" : "",
                            body->type ?: "text");
        break;
    case BODY_JSON:
        TRY(operation_schema(operation, body->schema, &schema));
        break;
    }
    bool text = body->kind == BODY_TEXT;
    input = operation_add_input(operation, "body", "request", schema, about, text || body->required);
    json_set_text(operation->request, "body", template_place(arena, input));
    return text_equal(body->type, "application/json") ? ok()
                                                      : set_content_type(operation, body->type
                                                                                        ?: text ? "text/plain"
                                                                                                : NULL);
}

static Result add_swagger_body(Operation *operation, Parameters parameters) {
    const Json *types =
        json_get(operation->json, "consumes")
            ?: description_member(operation->description, operation->description->root, BYTES("consumes"));
    bool has_file = false, takes_form = false, takes_multipart = false;
    TRY(description_spend(operation->description, json_count(types)));
    for (size_t i = 0; i < json_count(types); i++) {
        const char *type = json_text(json_at(types, i)) ?: "";
        takes_form |= text_starts_with(type, "application/x-www-form-urlencoded");
        takes_multipart |= text_starts_with(type, "multipart/form-data");
    }
    for (size_t i = 0; i < parameters.count; i++) {
        const Json *parameter = parameters.items[i];
        has_file |= declares_type(parameter, "file");
        if (!text_equal(json_get_text(parameter, "in"), "body"))
            continue;
        if (parameters.count > 1)
            return UNFIT("a body parameter must be the only one of the body and the form");
        Body body = {BODY_UNSUPPORTED, .about = json_get_text(parameter, "description"),
                     .required = json_truth(json_get(parameter, "required"))};
        for (size_t k = 0; k < json_count(types); k++)
            TRY(classify(operation, json_text(json_at(types, k)) ?: "*/*", parameter, &body));
        if (json_count(types) == 0)
            TRY(classify(operation, "*/*", parameter, &body));
        return add_body(operation, &body);
    }
    BodyKind kind = has_file || (takes_multipart && !takes_form) ? BODY_MULTIPART : BODY_FORM;
    for (size_t i = 0; i < parameters.count; i++) {
        const Json *parameter = parameters.items[i];
        const char *name = json_get_text(parameter, "name");
        TRY(in_context(add_field(operation, kind, name, parameter, parameter,
                                 json_truth(json_get(parameter, "required"))),
                       "field %.100s", name));
    }
    return ok();
}

Result operation_add_body(Operation *operation, Parameters swagger) {
    if (swagger.count)
        return add_swagger_body(operation, swagger);
    const Json *declared = json_get(operation->json, "requestBody");
    TRY(description_follow(operation->description, &declared));
    const Json *content = json_get(declared, "content");
    Body body = {BODY_UNSUPPORTED, .about = json_get_text(declared, "description"),
                 .required = json_truth(json_get(declared, "required"))};
    bool reads = text_equal(json_get_text(operation->tool, "effect"), "read");
    if (json_type(content) != JSON_OBJECT || content->count == 0 || (reads && !body.required))
        return ok();
    for (size_t i = 0; i < content->count; i++)
        TRY(classify(operation, content->items[i].key.data, json_at(content, i), &body));
    return add_body(operation, &body);
}
