#include "proxy/schema_private.h"

#include <string.h>

const char *const schema_type_names[] = {"null",  "boolean", "number",  "string",
                                         "array", "object",  "integer", NULL};
const char *const schema_format_names[] = {"", "date", "date-time", "uuid", "email", NULL};

static const Field keywords[] = {
    {JSON_FIELD("type", Schema, type)},
    {JSON_FIELD("properties", Schema, properties)},
    {TEXTS_FIELD("required", Schema, required)},
    {JSON_FIELD("additionalProperties", Schema, additional)},
    {JSON_FIELD("items", Schema, items)},
    {INT_FIELD("minItems", Schema, min_items)},
    {INT_FIELD("maxItems", Schema, max_items), .fallback = -1},
    {JSON_FIELD("enum", Schema, choices)},
    {JSON_FIELD("const", Schema, constant)},
    {JSON_FIELD("default", Schema, fallback)},
    {JSON_FIELD("minimum", Schema, minimum)},
    {JSON_FIELD("maximum", Schema, maximum)},
    {JSON_FIELD("exclusiveMinimum", Schema, above)},
    {JSON_FIELD("exclusiveMaximum", Schema, below)},
    {INT_FIELD("minLength", Schema, min_length)},
    {INT_FIELD("maxLength", Schema, max_length), .fallback = -1},
    {TEXT_FIELD("pattern", Schema, pattern)},
    {ENUM_FIELD("format", Schema, format, schema_format_names)},
    {JSON_FIELD("anyOf", Schema, any_of)},
    {JSON_FIELD("oneOf", Schema, one_of)},
    {JSON_FIELD("allOf", Schema, all_of)},
    {JSON_FIELD("not", Schema, negated)},
    {JSON_FIELD("title", Schema, annotation)},
    {JSON_FIELD("description", Schema, annotation)},
    {JSON_FIELD("examples", Schema, annotation)},
    {JSON_FIELD("$schema", Schema, annotation)},
    {JSON_FIELD("$comment", Schema, annotation)},
    {0},
};
static const Shape keyword_shape = {sizeof(Schema), keywords, NULL, false};

typedef struct {
    Arena *arena;
    const char *path;
    SchemaStyle style;
    const Json **culprit;
} Place;

static Result refuse(const Place *place, const Json *value, const char *keyword, const char *why) {
    *place->culprit = value;
    return fail(REASON_INVALID_REQUEST, "%s.%s: %s", place->path, keyword, why);
}

static Result check_keywords(const Place *place, const Json *json) {
    Texts known = {0};
    for (const Field *field = keywords; field->name; field++)
        PUSH(place->arena, &known, field->name);
    for (size_t i = 0; json_type(json) == JSON_OBJECT && i < json->count; i++) {
        const char *name = json->items[i].key.data;
        if (texts_contain(known, name))
            continue;
        const char *near = texts_nearest(known, name);
        return refuse(place, json->items[i].value, name,
                      near ? text_format(place->arena, "unsupported keyword; did you mean \"%s\"?", near)
                           : "unsupported keyword; docs/tools.md lists the subset of JSON Schema");
    }
    return ok();
}

static Result compile_types(const Place *place, Schema *schema) {
    bool listed = json_type(schema->type) == JSON_ARRAY && json_count(schema->type) > 0;
    for (size_t i = 0; schema->type && i < (listed ? json_count(schema->type) : 1); i++) {
        const char *name = json_text(listed ? json_at(schema->type, i) : schema->type);
        int type = name_index(schema_type_names, name);
        if (type < 0)
            return refuse(place, schema->type, "type",
                          "must be object, array, string, number, integer, boolean or null");
        schema->types |= UINT32_C(1) << type;
    }
    return ok();
}

static Result compile_scalars(const Place *place, const Json *json, Schema *schema) {
    static const char *const bounds[] = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"};
    for (size_t i = 0; i < COUNT(bounds); i++)
        if (json_get(json, bounds[i]) && json_type(json_get(json, bounds[i])) != JSON_NUMBER)
            return refuse(place, json_get(json, bounds[i]), bounds[i], "must be a number");
    if (schema->choices && (json_type(schema->choices) != JSON_ARRAY || json_count(schema->choices) == 0))
        return refuse(place, schema->choices, "enum", "must be an array with at least one value");
    if (!schema->pattern)
        return ok();
    Result compiled =
        pattern_compile_for_schema(place->arena, bytes_of(schema->pattern), &schema->expression);
    return failed(compiled) ? refuse(place, json_get(json, "pattern"), "pattern", compiled.message) : ok();
}

static Result compile_part(const Place *place, const char *name, const Json *json, const Schema **schema) {
    if (!json)
        return ok();
    return schema_compile(place->arena, json, text_format(place->arena, "%s.%s", place->path, name),
                          place->style, schema, place->culprit);
}

static Result compile_each(const Place *place, const char *keyword, const Json *list, Schemas *schemas) {
    if (list && (json_type(list) != JSON_ARRAY || json_count(list) == 0))
        return refuse(place, list, keyword, "must be an array with at least one schema");
    for (size_t i = 0; i < json_count(list); i++) {
        const Schema *schema = NULL;
        TRY(compile_part(place, text_format(place->arena, "%s[%zu]", keyword, i), json_at(list, i), &schema));
        PUSH(place->arena, schemas, schema);
    }
    return ok();
}

static Result compile_members(const Place *place, const Json *json, Schema *schema) {
    if (schema->properties && json_type(schema->properties) != JSON_OBJECT)
        return refuse(place, schema->properties, "properties", "must be an object");
    for (size_t i = 0; schema->properties && i < schema->properties->count; i++) {
        JsonMember member = schema->properties->items[i];
        const Schema *property = NULL;
        TRY(compile_part(place, text_format(place->arena, "properties.%s", member.key.data), member.value,
                         &property));
        PUSH(place->arena, &schema->property_names, member.key.data);
        PUSH(place->arena, &schema->property_schemas, property);
    }
    if (json_type(schema->additional) == JSON_BOOL)
        schema->closed = !json_truth(schema->additional);
    else if (schema->additional)
        TRY(compile_part(place, "additionalProperties", schema->additional, &schema->additional_schema));
    else
        schema->closed = schema->properties && place->style == SCHEMA_CLOSED;
    for (size_t i = 0; schema->closed && i < schema->required.count; i++)
        if (!schema_property(schema, schema->required.items[i]))
            return refuse(
                place, json_get(json, "required"), "required",
                text_format(place->arena, "\"%s\" is not among the properties", schema->required.items[i]));
    return compile_part(place, "items", schema->items, &schema->items_schema);
}

Result schema_compile(Arena *arena, const Json *json, const char *path, SchemaStyle style,
                      const Schema **schema, const Json **culprit) {
    Place place = {arena, path, style, culprit}, condition = {arena, path, SCHEMA_OPEN, culprit};
    Schema *made = NEW(arena, Schema);
    TRY(check_keywords(&place, json));
    TRY(shape_decode_at(arena, &keyword_shape, json, path, made, culprit));
    TRY(compile_types(&place, made));
    TRY(compile_scalars(&place, json, made));
    TRY(compile_members(&place, json, made));
    TRY(compile_each(&condition, "anyOf", made->any_of, &made->any_schemas));
    TRY(compile_each(&condition, "oneOf", made->one_of, &made->one_schemas));
    TRY(compile_each(&condition, "allOf", made->all_of, &made->all_schemas));
    TRY(compile_part(&condition, "not", made->negated, &made->negated_schema));
    *schema = made;
    Result result =
        made->fallback ? schema_check(made, made->fallback, text_format(arena, "%s.default", path)) : ok();
    if (failed(result))
        *culprit = made->fallback;
    return result;
}

const Schema *schema_property(const Schema *schema, const char *name) {
    for (size_t i = 0; i < schema->property_names.count; i++)
        if (text_equal(schema->property_names.items[i], name))
            return schema->property_schemas.items[i];
    return NULL;
}

const Schema *schema_items(const Schema *schema) {
    return schema->items_schema;
}

bool schema_is_open(const Schema *schema) {
    return !schema->closed && (!schema->types || schema->types >> TYPE_OBJECT & 1);
}

bool schema_always_has(const Schema *schema, const char *name) {
    const Schema *property = schema_property(schema, name);
    return texts_contain(schema->required, name) || (property && property->fallback);
}

/* `complete` is `given` until something in it changes. */
static void set_part(Arena *arena, const Json *given, Json **complete, size_t index, Json *part) {
    if (*complete == given)
        *complete = json_clone_top(arena, given);
    (*complete)->items[index].value = part;
}

Json *schema_complete(Arena *arena, const Schema *schema, const Json *value, size_t arena_max) {
    int64_t integer;
    if (schema->types >> TYPE_INTEGER & 1 && json_to_int(value, &integer))
        return strpbrk(value->text.data, ".eE-") ? json_new_int(arena, integer) : (Json *)value;
    Json *complete = (Json *)value;
    for (size_t i = 0; i < json_count(value) && arena_size(arena) <= arena_max; i++) {
        JsonMember member = value->items[i];
        const Schema *inner = !member.key.data ? schema->items_schema
                              : strlen(member.key.data) == member.key.size
                                  ? schema_property(schema, member.key.data)
                                  : NULL;
        Json *part = inner ? schema_complete(arena, inner, member.value, arena_max) : member.value;
        if (part != member.value)
            set_part(arena, value, &complete, i, part);
    }
    for (size_t i = 0; value->type == JSON_OBJECT && i < schema->property_names.count; i++) {
        const char *name = schema->property_names.items[i];
        const Schema *property = schema->property_schemas.items[i];
        if (!property->fallback || json_get(value, name))
            continue;
        complete = complete == value ? json_clone_top(arena, value) : complete;
        json_set(complete, name, schema_complete(arena, property, property->fallback, arena_max));
    }
    return complete;
}
