/* JSON Schema from field tables. */
#include "lib/wire/reply.h"

const Shape any_object_shape = PARTIAL_DOCUMENT(NULL, {0});

static Json *typed(Arena *arena, const char *type) {
    Json *schema = json_new_object(arena);
    json_set_text(schema, "type", type);
    return schema;
}

static Json *with(Json *schema, const char *key, const char *text) {
    json_set_text(schema, key, text);
    return schema;
}

static Json *bounded(Json *schema, const Field *field, const char *lower, const char *upper) {
    if (field->min != 0 || field->type == FIELD_INT)
        json_set_int(schema, lower, field->min);
    if (field->max != 0)
        json_set_int(schema, upper, field->max);
    return schema;
}

static Json *choice(Arena *arena, const Field *field) {
    Json *schema = typed(arena, "string");
    json_set(schema, "enum", json_new_texts(arena, field_choices(arena, field)));
    return schema;
}

static Json *list_of(Arena *arena, const Field *field, const Json *element) {
    Json *schema = typed(arena, "array");
    json_set(schema, "items", element);
    return bounded(schema, field, "minItems", "maxItems");
}

static Json *field_schema(Arena *arena, const Field *field, Json *components) {
    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_BYTES:
    case FIELD_REASON:
        return field->names ? choice(arena, field)
                            : bounded(typed(arena, "string"), field, "minLength", "maxLength");
    case FIELD_BASE64:
        return with(typed(arena, "string"), "contentEncoding", "base64");
    case FIELD_INT:
        return bounded(typed(arena, "integer"), field, "minimum", "maximum");
    case FIELD_BOOL:
        return typed(arena, "boolean");
    case FIELD_TIME:
    case FIELD_TIME_NS:
        return with(typed(arena, "string"), "format", "date-time");
    case FIELD_HASH:
        return with(typed(arena, "string"), "pattern", "^sha256:[0-9a-f]{64}$");
    case FIELD_ENUM:
    case FIELD_EITHER:
        return choice(arena, field);
    case FIELD_ENUM_SET:
        return list_of(arena, field, choice(arena, field));
    case FIELD_TEXTS:
        return list_of(arena, field, typed(arena, "string"));
    case FIELD_TEXT_MAP: {
        Json *schema = typed(arena, "object");
        json_set(schema, "additionalProperties", typed(arena, "string"));
        return bounded(schema, field, "minProperties", "maxProperties");
    }
    case FIELD_OBJECT:
    case FIELD_POINTER:
        return shape_schema_shared(arena, field->shape, components);
    case FIELD_OBJECTS:
        return list_of(arena, field,
                       field->shape ? shape_schema_shared(arena, field->shape, components)
                                    : json_new_object(arena));
    case FIELD_JSON:
        break;
    }
    return json_new_object(arena);
}

static void add_default(Json *schema, const Field *field) {
    bool in_range = field->fallback >= field->min && (field->max == 0 || field->fallback <= field->max);
    if (field->type == FIELD_INT && field->fallback != 0 && in_range)
        json_set_int(schema, "default", field->fallback);
    else if (field->type == FIELD_BOOL && field->fallback != 0)
        json_set_bool(schema, "default", true);
}

static void add_properties(Json *properties, Texts *required, const Shape *shape, bool reply,
                           Json *components) {
    Arena *arena = properties->arena;
    if (shape->base)
        add_properties(properties, required, shape->base, reply, components);
    for (const Field *field = shape->fields; field->name; field++) {
        Json *property = with(field_schema(arena, field, components), "description", field->help);
        json_set(properties, field->name, property);
        if (field->required || (reply && field->always && !field->guard))
            PUSH(arena, required, field->name);
        else if (!reply)
            add_default(property, field);
    }
}

static Json *describe(Json *schema, const Shape *shape, Json *components) {
    Texts required = {0};
    add_properties(json_set_object(schema, "properties"), &required, shape, shape->reply, components);
    if (required.count > 0)
        json_set(schema, "required", json_new_texts(schema->arena, required));
    if (shape->partial || !(shape->open || shape->reply))
        json_set_bool(schema, "additionalProperties", shape->partial);
    return schema;
}

Json *shape_schema_shared(Arena *arena, const Shape *shape, Json *components) {
    Json *schema = typed(arena, "object");
    if (!components || !shape->name)
        return describe(schema, shape, components);
    if (!json_get(components, shape->name)) {
        json_set(components, shape->name, schema); /* first, since a shape may hold itself */
        describe(schema, shape, components);
    }
    return with(json_new_object(arena), "$ref", text_format(arena, "#/components/schemas/%s", shape->name));
}

Json *shape_schema(Arena *arena, const Shape *shape) {
    return shape_schema_shared(arena, shape, NULL);
}
