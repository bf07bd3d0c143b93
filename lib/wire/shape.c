/* Decoding by field tables. */
#include "lib/wire/shape.h"

#include "lib/base/clock.h"

#include <string.h>

/* Where in the document we are. It is turned into text only for an error. */
typedef struct Step {
    const struct Step *parent;
    const char *name; /* NULL for an element of an array */
    size_t index;
} Step;

typedef struct {
    Arena *arena;
    const Json *culprit;
} Decoder;

static const char *path_of(Arena *arena, const Step *step) {
    if (!step)
        return "";
    const char *parent = path_of(arena, step->parent);
    if (!step->name)
        return text_format(arena, "%s[%zu]", parent, step->index);
    return text_format(arena, "%s%s%s", parent, *parent ? "." : "",
                       text_printable(arena, bytes_slice(bytes_of(step->name), 0, 100)));
}

static Result blame(Decoder *decoder, const Step *step, const Json *culprit, Result result) {
    if (succeeded(result))
        return result;
    decoder->culprit = culprit;
    return step ? in_context(result, "%s", path_of(decoder->arena, step)) : result;
}

#define refuse(decoder, step, culprit, ...) \
    blame(decoder, step, culprit, fail(REASON_INVALID_REQUEST, __VA_ARGS__))

static Result need_type(Decoder *decoder, const Step *step, const Json *json, JsonType type) {
    if (json_type(json) == type)
        return ok();
    return refuse(decoder, step, json, "must be %s, not %s", json_type_name(type),
                  json_type_name(json_type(json)));
}

static Result check_length(Decoder *decoder, const Step *step, const Json *json, const Field *field,
                           size_t length, const char *unit) {
    if (length == 0 && field->min > 0)
        return refuse(decoder, step, json, "must not be empty");
    if ((int64_t)length < field->min)
        return refuse(decoder, step, json, "must have at least %lld %s", (long long)field->min, unit);
    if (field->max > 0 && (int64_t)length > field->max)
        return blame(
            decoder, step, json,
            fail(REASON_TOO_LARGE, "has %zu %s; the limit is %lld", length, unit, (long long)field->max));
    return ok();
}

static Result decode_text(Decoder *decoder, const Step *step, const Json *json, const char **text) {
    TRY(need_type(decoder, step, json, JSON_STRING));
    *text = json_text(json);
    return *text ? ok() : refuse(decoder, step, json, "must not contain U+0000");
}

static Result decode_int(Decoder *decoder, const Step *step, const Json *json, const Field *field,
                         int64_t *number) {
    TRY(need_type(decoder, step, json, JSON_NUMBER));
    if (!json_to_int(json, number))
        return refuse(decoder, step, json, "must be a whole number of at most 63 bits");
    if (*number < field->min)
        return refuse(decoder, step, json, "must be at least %lld", (long long)field->min);
    if (field->max != 0 && *number > field->max)
        return refuse(decoder, step, json, "must be at most %lld", (long long)field->max);
    return ok();
}

static Result decode_enum(Decoder *decoder, const Step *step, const Json *json, const Field *field,
                          unsigned *index) {
    const char *text = NULL;
    TRY(decode_text(decoder, step, json, &text));
    for (*index = 0; field->names[*index]; ++*index)
        if (*field->names[*index] && text_equal(field->names[*index], text))
            return ok();
    Texts names = field_choices(decoder->arena, field);
    const char *shown = text_printable(decoder->arena, bytes_slice(json->text, 0, 60));
    const char *nearest = texts_nearest(names, text), *choices = texts_join(decoder->arena, names, ", ");
    if (nearest)
        return refuse(decoder, step, json, "\"%s\" is not one of %s; did you mean \"%s\"?", shown, choices,
                      nearest);
    return refuse(decoder, step, json, "\"%s\" is not one of %s", shown, choices);
}

static Result decode_object(Decoder *decoder, const Step *step, const Json *json, const Shape *shape,
                            void *value);

static Result decode_element(Decoder *decoder, const Step *step, const JsonMember *member, const Field *field,
                             void *target) {
    if (field->type == FIELD_ENUM_SET) {
        unsigned index = 0;
        TRY(decode_enum(decoder, step, member->value, field, &index));
        *(uint32_t *)target |= UINT32_C(1) << index;
        return ok();
    }
    if (field->type == FIELD_OBJECTS) {
        ShapeList list;
        memcpy(&list, target, sizeof list);
        list.items = arena_grow(decoder->arena, list.items, list.count, field->shape->size);
        void *element = list.items + list.count++ * field->shape->size;
        memcpy(target, &list, sizeof list);
        return decode_object(decoder, step, member->value, field->shape, element);
    }
    const char *text = NULL;
    TRY(decode_text(decoder, step, member->value, &text));
    if (field->type == FIELD_TEXTS)
        PUSH(decoder->arena, (Texts *)target, text);
    else if (strlen(member->key.data) == member->key.size)
        PUSH(decoder->arena, (TextPairs *)target, (TextPair){member->key.data, text});
    else
        return refuse(decoder, step, member->value, "a key must not contain U+0000");
    return ok();
}

static Result decode_list(Decoder *decoder, const Step *step, const Json *json, const Field *field,
                          void *target) {
    TRY(need_type(decoder, step, json, field->type == FIELD_TEXT_MAP ? JSON_OBJECT : JSON_ARRAY));
    TRY(check_length(decoder, step, json, field, json->count, "entries"));
    for (size_t i = 0; i < json->count; i++)
        TRY(decode_element(decoder, &(Step){step, json->items[i].key.data, i}, &json->items[i], field,
                           target));
    return ok();
}

static Result decode_string(Decoder *decoder, const Step *step, const Json *json, const Field *field,
                            void *target) {
    TRY(need_type(decoder, step, json, JSON_STRING));
    if (field->type == FIELD_TIME)
        return blame(decoder, step, json, time_parse(json_text(json), target));
    if (field->type == FIELD_TIME_NS)
        return blame(decoder, step, json, time_ns_parse(json_text(json), target));
    if (field->type == FIELD_HASH)
        return hash_parse(json_text(json), target)
                   ? ok()
                   : refuse(decoder, step, json, "must be \"sha256:\" and 64 lower-case hex digits");
    Bytes content = json->text;
    if (field->type == FIELD_BASE64 && !base64_decode(decoder->arena, json->text, &content))
        return refuse(decoder, step, json, "must be standard base64, padded and on one line");
    TRY(check_length(decoder, step, json, field, content.size, "bytes"));
    if (field->type == FIELD_TEXT)
        return decode_text(decoder, step, json, target);
    *(Bytes *)target = content;
    return ok();
}

static Result decode_field(Decoder *decoder, const Step *step, const Json *json, const Field *field,
                           void *target) {
    switch (field->type) {
    case FIELD_INT:
        return decode_int(decoder, step, json, field, target);
    case FIELD_BOOL:
        *(bool *)target = json_truth(json);
        return need_type(decoder, step, json, JSON_BOOL);
    case FIELD_ENUM:
        return decode_enum(decoder, step, json, field, target);
    case FIELD_ENUM_SET:
    case FIELD_TEXTS:
    case FIELD_TEXT_MAP:
    case FIELD_OBJECTS:
        return decode_list(decoder, step, json, field, target);
    case FIELD_POINTER:
        target = *(void **)target = arena_alloc(decoder->arena, 1, field->shape->size);
        return decode_object(decoder, step, json, field->shape, target);
    case FIELD_OBJECT:
        return decode_object(decoder, step, json, field->shape, target);
    case FIELD_JSON:
        *(const Json **)target = json;
        return ok();
    default:
        return decode_string(decoder, step, json, field, target);
    }
}

static void fill_fallback(const Field *field, char *value) {
    void *target = value + field->offset;
    if (field->type == FIELD_INT || field->type == FIELD_TIME_NS)
        *(int64_t *)target = field->fallback;
    else if (field->type == FIELD_BOOL)
        *(bool *)target = field->fallback != 0;
    else if (field->type == FIELD_ENUM)
        *(unsigned *)target = (unsigned)field->fallback;
    else if (field->type == FIELD_OBJECT)
        for (const Field *inner = field->shape->fields; inner->name; inner++)
            fill_fallback(inner, target);
}

static Result refuse_unknown(Decoder *decoder, const Step *step, const JsonMember *member,
                             const Shape *shape) {
    Texts names = {0};
    for (const Field *field = shape->fields; field->name; field++)
        PUSH(decoder->arena, &names, field->name);
    Step here = {step, member->key.data};
    const char *nearest = texts_nearest(names, member->key.data);
    if (nearest)
        return refuse(decoder, &here, member->value, "unknown field; did you mean \"%s\"?", nearest);
    if (names.count == 0)
        return refuse(decoder, &here, member->value, "unknown field; none is taken here");
    return refuse(decoder, &here, member->value, "unknown field; the fields are %s",
                  texts_join(decoder->arena, names, ", "));
}

static bool has_field(const Shape *shape, Bytes key) {
    for (const Field *field = shape->fields; field->name; field++)
        if (bytes_is(key, field->name))
            return true;
    return false;
}

static Result decode_object(Decoder *decoder, const Step *step, const Json *json, const Shape *shape,
                            void *value) {
    memset(value, 0, shape->size);
    TRY(need_type(decoder, step, json, JSON_OBJECT));
    for (size_t i = 0; i < json->count && !shape->open; i++)
        if (!has_field(shape, json->items[i].key))
            return refuse_unknown(decoder, step, &json->items[i], shape);
    for (const Field *field = shape->fields; field->name; field++) {
        Step here = {step, field->name};
        const Json *member = json_get(json, field->name);
        if (member && !(shape->open && member->type == JSON_NULL))
            TRY(decode_field(decoder, &here, member, field, (char *)value + field->offset));
        else if (field->required)
            return refuse(decoder, &here, json, "missing required field");
        else
            fill_fallback(field, value);
    }
    return shape->check ? blame(decoder, step, json, shape->check(decoder->arena, value)) : ok();
}

Result shape_decode_at(Arena *arena, const Shape *shape, const Json *json, const char *path, void *value,
                       const Json **culprit) {
    Decoder decoder = {arena};
    Step top = {.name = path};
    Result result = decode_object(&decoder, path && *path ? &top : NULL, json, shape, value);
    if (culprit)
        *culprit = decoder.culprit;
    return result;
}

Result shape_decode(Arena *arena, const Shape *shape, const Json *json, void *value) {
    return shape_decode_at(arena, shape, json, NULL, value, NULL);
}

Result shape_parse(Arena *arena, const Shape *shape, Bytes text, void *value) {
    Json *json;
    memset(value, 0, shape->size);
    TRY(json_parse(arena, text, &json));
    return shape_decode(arena, shape, json, value);
}

Texts field_choices(Arena *arena, const Field *field) {
    Texts names = {0};
    for (const char *const *name = field->names; *name; name++)
        if (**name)
            PUSH(arena, &names, *name);
    return names;
}

bool text_pairs_have(TextPairs pairs, const char *key) {
    for (size_t i = 0; i < pairs.count; i++)
        if (text_equal(pairs.items[i].key, key))
            return true;
    return false;
}
