/* Encoding by field tables. */
#include "lib/wire/shape.h"

#include "lib/base/clock.h"

#include <string.h>

static Json *encode_name(Arena *arena, const Field *field, unsigned index) {
    bool named = index < texts_of(field->names).count && *field->names[index];
    return named ? json_new_text(arena, field->names[index]) : NULL;
}

static Json *encode_set(Arena *arena, const Field *field, uint32_t bits) {
    Json *array = json_new_array(arena);
    for (unsigned index = 0; index < 32; index++)
        if (bits >> index & 1)
            json_append(array, encode_name(arena, field, index));
    return array;
}

static Json *encode_pairs(Arena *arena, TextPairs pairs) {
    Json *object = json_new_object(arena);
    for (size_t i = 0; i < pairs.count; i++)
        json_add_member(object, bytes_of(pairs.items[i].key), json_new_text(arena, pairs.items[i].value));
    return object;
}

static Json *encode_objects(Arena *arena, const Shape *shape, const void *source) {
    ShapeList list;
    memcpy(&list, source, sizeof list);
    Json *array = json_new_array(arena);
    for (size_t i = 0; i < list.count; i++)
        json_append(array, shape_encode(arena, shape, list.items + i * shape->size));
    return array;
}

/* NULL for a value that has no written form. */
static Json *encode_field(Arena *arena, const Field *field, const void *source) {
    switch (field->tree ? FIELD_JSON : field->type) {
    case FIELD_TEXT:
        return json_new_text(arena, *(const char *const *)source);
    case FIELD_BYTES:
        return json_new_bytes(arena, *(const Bytes *)source);
    case FIELD_BASE64: {
        const Bytes *bytes = source;
        return bytes->data ? json_new_text(arena, base64_encode(arena, *bytes)) : NULL;
    }
    case FIELD_INT:
        return json_new_int(arena, *(const int64_t *)source);
    case FIELD_BOOL:
        return json_new_bool(arena, *(const bool *)source);
    case FIELD_TIME: {
        int64_t ms = *(const int64_t *)source;
        return ms != 0 || field->required ? json_new_text(arena, time_text(ms).text) : NULL;
    }
    case FIELD_TIME_NS: {
        int64_t ns = *(const int64_t *)source;
        return ns != field->fallback || field->required ? json_new_text(arena, time_ns_text(ns).text) : NULL;
    }
    case FIELD_HASH: {
        Hash hash = *(const Hash *)source;
        return hash_present(hash) || field->required ? json_new_text(arena, hash_text(hash).text) : NULL;
    }
    case FIELD_ENUM:
        return encode_name(arena, field, *(const unsigned *)source);
    case FIELD_EITHER:
        return encode_name(arena, field, *(const bool *)source);
    case FIELD_REASON: {
        Reason reason = *(const Reason *)source;
        return reason > REASON_OK ? json_new_text(arena, reason_name(reason)) : NULL;
    }
    case FIELD_ENUM_SET:
        return encode_set(arena, field, *(const uint32_t *)source);
    case FIELD_TEXTS:
        return json_new_texts(arena, *(const Texts *)source);
    case FIELD_TEXT_MAP:
        return encode_pairs(arena, *(const TextPairs *)source);
    case FIELD_OBJECT:
        return shape_encode(arena, field->shape, source);
    case FIELD_POINTER: {
        const void *pointed = *(const void *const *)source;
        return pointed ? shape_encode(arena, field->shape, pointed) : NULL;
    }
    case FIELD_OBJECTS:
        return encode_objects(arena, field->shape, source);
    case FIELD_JSON:
        return *(Json *const *)source;
    }
    return NULL;
}

static bool means_absence(const Field *field, const void *source, const Json *encoded) {
    switch (field->tree ? FIELD_JSON : field->type) {
    case FIELD_INT:
        return *(const int64_t *)source == field->fallback;
    case FIELD_BOOL:
        return *(const bool *)source == (field->fallback != 0);
    case FIELD_ENUM:
        return *(const unsigned *)source == field->fallback;
    case FIELD_ENUM_SET:
    case FIELD_TEXTS:
    case FIELD_TEXT_MAP:
    case FIELD_OBJECT:
    case FIELD_OBJECTS:
        return json_count(encoded) == 0;
    default:
        return false;
    }
}

Json *shape_encode(Arena *arena, const Shape *shape, const void *value) {
    Json *object = shape->base ? shape_encode(arena, shape->base, value) : json_new_object(arena);
    for (const Field *field = shape->fields; field->name; field++) {
        if (field->added || (field->guard && !((const bool *)value)[field->guard - 1]))
            continue;
        const void *source = (const char *)value + field->offset;
        const Json *encoded = encode_field(arena, field, source);
        if (field->required || field->always || !means_absence(field, source, encoded))
            json_add_member(object, bytes_of(field->name), encoded);
    }
    return object;
}

Bytes shape_write(Arena *arena, const Shape *shape, const void *value) {
    AUTO_ARENA Arena *scratch = arena_new();
    return json_compact(arena, shape_encode(scratch, shape, value));
}
