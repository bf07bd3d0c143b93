#include "lib/wire/reply.h"

const Shape any_object_shape = PARTIAL_DOCUMENT(NULL, {0});

static JsonType json_type_of(FieldType type) {
    switch (type) {
    case FIELD_INT:
        return JSON_NUMBER;
    case FIELD_BOOL:
        return JSON_BOOL;
    case FIELD_ENUM_SET:
    case FIELD_TEXTS:
    case FIELD_OBJECTS:
        return JSON_ARRAY;
    case FIELD_TEXT_MAP:
    case FIELD_OBJECT:
    case FIELD_POINTER:
        return JSON_OBJECT;
    default:
        return JSON_STRING;
    }
}

static const Field *field_named(const Shape *shape, const char *name) {
    for (; shape; shape = shape->base)
        for (const Field *field = shape->fields; field->name; field++)
            if (*field->name == *name && text_equal(field->name, name))
                return field;
    return NULL;
}

static Result check_member(const Field *field, const Json *value) {
    if (field->type == FIELD_JSON || value->type == JSON_ENCODED)
        return ok();
    if (value->type != json_type_of(field->type))
        return fail(REASON_INTERNAL, "the reply's %s must not be %s", field->name,
                    json_type_name(value->type));
    if (field->type != FIELD_OBJECTS)
        return field->shape ? reply_check(field->shape, value) : ok();
    for (size_t i = 0; field->shape && i < value->count; i++)
        TRY(reply_check(field->shape, json_at(value, i)));
    return ok();
}

Result reply_check(const Shape *shape, const Json *json) {
    if (json_type(json) == JSON_ENCODED)
        return ok();
    if (json_type(json) != JSON_OBJECT)
        return fail(REASON_INTERNAL, "the reply has %s where an object belongs",
                    json_type_name(json_type(json)));
    for (size_t i = 0; shape->reply && i < json->count; i++) {
        const Field *field = field_named(shape, json->items[i].key.data);
        if (field)
            TRY(check_member(field, json->items[i].value));
        else if (!shape->partial)
            return fail(REASON_INTERNAL, "the reply's table does not declare %s", json->items[i].key.data);
    }
    return ok();
}
