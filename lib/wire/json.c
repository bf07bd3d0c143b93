#include "lib/wire/json.h"

#include "lib/base/clock.h"

#include <stdlib.h>
#include <string.h>

JsonType json_type(const Json *value) {
    return value ? value->type : JSON_ABSENT;
}

const char *json_type_name(JsonType type) {
    static const char *const names[] = {"nothing",  "null",     "true or false", "a number",
                                        "a string", "an array", "an object",     "encoded JSON"};
    return names[type];
}

size_t json_count(const Json *container) {
    return container && (container->type == JSON_ARRAY || container->type == JSON_OBJECT) ? container->count
                                                                                          : 0;
}

Json *json_at(const Json *container, size_t index) {
    return index < json_count(container) ? container->items[index].value : NULL;
}

static JsonMember *member_of(const Json *object, Bytes key) {
    for (size_t i = 0; json_type(object) == JSON_OBJECT && i < object->count; i++)
        if (bytes_equal(object->items[i].key, key))
            return &object->items[i];
    return NULL;
}

Json *json_get_bytes(const Json *object, Bytes key) {
    const JsonMember *member = key.data ? member_of(object, key) : NULL;
    return member ? member->value : NULL;
}

Json *json_get(const Json *object, const char *key) {
    return json_get_bytes(object, bytes_of(key));
}

bool json_step_names(Bytes step, Bytes key, size_t index) {
    if (!key.data) {
        bool is_index = step.size > 0 && step.size < 10 && strspn(step.data, "0123456789") == step.size &&
                        (step.data[0] != '0' || step.size == 1);
        return is_index && strtoul(step.data, NULL, 10) == index;
    }
    size_t matched = 0;
    for (size_t at = 0; at < step.size; at++, matched++) {
        char byte = step.data[at];
        if (byte == '~') {
            if (++at == step.size || (step.data[at] != '0' && step.data[at] != '1'))
                return false;
            byte = step.data[at] == '0' ? '~' : '/';
        }
        if (matched == key.size || key.data[matched] != byte)
            return false;
    }
    return matched == key.size;
}

static Json *follow(const Json *value, Bytes step) {
    if (value->type == JSON_ARRAY) {
        size_t index = strtoul(step.data, NULL, 10);
        return json_step_names(step, (Bytes){0}, index) ? json_at(value, index) : NULL;
    }
    for (size_t i = 0; i < json_count(value); i++)
        if (json_step_names(step, value->items[i].key, i))
            return value->items[i].value;
    return NULL;
}

Json *json_find(const Json *root, const char *pointer) {
    Json *value = (Json *)root;
    while (value && *pointer == '/') {
        Bytes token = {pointer + 1, strcspn(pointer + 1, "/")};
        value = follow(value, token);
        pointer = token.data + token.size;
    }
    return *pointer ? NULL : value;
}

Bytes json_bytes(const Json *string) {
    return json_type(string) == JSON_STRING ? string->text : (Bytes){0};
}

const char *json_text(const Json *string) {
    Bytes text = json_bytes(string);
    return text.data && strlen(text.data) == text.size ? text.data : NULL;
}

const char *json_get_text(const Json *object, const char *key) {
    return json_text(json_get(object, key));
}

const char *json_find_text(const Json *root, const char *pointer) {
    return json_text(json_find(root, pointer));
}

bool json_truth(const Json *value) {
    return json_type(value) == JSON_BOOL && value->truth;
}

/* UTF-8 sorts as UTF-16 does, but that U+E000 to U+FFFF (led by 0xEE and 0xEF) come last. */
static int utf16_rank(char byte) {
    return (uint8_t)byte + (((uint8_t)byte | 1) == 0xEF ? 0x100 : 0);
}

static int by_key(const void *first, const void *second) {
    Bytes left = ((const JsonMember *)first)->key, right = ((const JsonMember *)second)->key;
    for (size_t i = 0; i < left.size && i < right.size; i++)
        if (left.data[i] != right.data[i])
            return utf16_rank(left.data[i]) - utf16_rank(right.data[i]);
    return (left.size > right.size) - (left.size < right.size);
}

const JsonMember *json_sorted_members(Arena *arena, const Json *object) {
    JsonMember *sorted = NEW_ARRAY(arena, JsonMember, object->count);
    if (object->count > 0)
        qsort(memcpy(sorted, object->items, object->count * sizeof *sorted), object->count, sizeof *sorted,
              by_key);
    return sorted;
}

static bool same_members(const JsonMember *left, const JsonMember *right, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!bytes_equal(left[i].key, right[i].key) || !json_same(left[i].value, right[i].value))
            return false;
    return true;
}

bool json_same(const Json *left, const Json *right) {
    if (!left || !right)
        return left == right;
    if (left->type != right->type || json_count(left) != json_count(right))
        return false;
    switch (left->type) {
    case JSON_BOOL:
        return left->truth == right->truth;
    case JSON_NUMBER:
        return json_compare_numbers(left, right) == 0;
    case JSON_STRING:
    case JSON_ENCODED:
        return bytes_equal(left->text, right->text);
    case JSON_ARRAY:
        return same_members(left->items, right->items, left->count);
    case JSON_OBJECT: {
        AUTO_ARENA Arena *arena = arena_new();
        return same_members(json_sorted_members(arena, left), json_sorted_members(arena, right), left->count);
    }
    default:
        return true;
    }
}

static Json *new_value(Arena *arena, Json contents) {
    Json *value = NEW(arena, Json);
    *value = contents;
    return value;
}

Json *json_new_object(Arena *arena) {
    return new_value(arena, (Json){JSON_OBJECT, .arena = arena});
}

Json *json_new_array(Arena *arena) {
    return new_value(arena, (Json){JSON_ARRAY, .arena = arena});
}

Json *json_new_null(Arena *arena) {
    return new_value(arena, (Json){JSON_NULL});
}

Json *json_new_bool(Arena *arena, bool truth) {
    return new_value(arena, (Json){JSON_BOOL, .truth = truth});
}

Json *json_new_int(Arena *arena, int64_t number) {
    return new_value(arena,
                     (Json){JSON_NUMBER, .text = bytes_of(text_format(arena, "%lld", (long long)number))});
}

Json *json_new_bytes(Arena *arena, Bytes text) {
    return text.data ? new_value(arena, (Json){JSON_STRING, .text = bytes_copy(arena, text)}) : NULL;
}

Json *json_new_text(Arena *arena, const char *text) {
    return json_new_bytes(arena, bytes_of(text));
}

Json *json_new_texts(Arena *arena, Texts texts) {
    Json *array = json_new_array(arena);
    for (size_t i = 0; i < texts.count; i++)
        json_append(array, json_new_text(arena, texts.items[i]));
    return array;
}

Json *json_new_members(Arena *arena, const char *(*members)[2]) {
    Json *object = json_new_object(arena);
    for (; (*members)[0]; members++)
        json_set_text(object, (*members)[0], (*members)[1]);
    return object;
}

Json *json_new_encoded(Arena *arena, Bytes json) {
    return json.data ? new_value(arena, (Json){JSON_ENCODED, .text = json}) : NULL;
}

Json *json_clone_top(Arena *arena, const Json *container) {
    Json *copy = new_value(arena, *container);
    copy->arena = arena;
    copy->items = NEW_ARRAY(arena, JsonMember, container->count);
    for (size_t i = 0; i < container->count; i++)
        copy->items[i] = container->items[i];
    return copy;
}

Json *json_clone(Arena *arena, const Json *value) {
    if (!value)
        return NULL;
    Json *copy = new_value(arena, *value);
    if (value->type == JSON_NUMBER || value->type == JSON_STRING || value->type == JSON_ENCODED)
        copy->text = bytes_copy(arena, value->text);
    if (value->type == JSON_ARRAY || value->type == JSON_OBJECT) {
        *copy = (Json){value->type, value->offset, .arena = arena};
        for (size_t i = 0; i < value->count; i++)
            json_add_member(copy, value->items[i].key, json_clone(arena, value->items[i].value));
    }
    return copy;
}

void json_add_member(Json *object, Bytes key, const Json *value) {
    if (value)
        PUSH(object->arena, object, (JsonMember){bytes_copy(object->arena, key), (Json *)value});
}

void json_set(Json *object, const char *key, const Json *value) {
    JsonMember *member = value ? member_of(object, bytes_of(key)) : NULL;
    if (member)
        member->value = (Json *)value;
    else
        json_add_member(object, bytes_of(key), value);
}

void json_set_text(Json *object, const char *key, const char *text) {
    json_set(object, key, json_new_text(object->arena, text));
}

void json_set_bytes(Json *object, const char *key, Bytes text) {
    json_set(object, key, json_new_bytes(object->arena, text));
}

void json_set_int(Json *object, const char *key, int64_t number) {
    json_set(object, key, json_new_int(object->arena, number));
}

void json_set_bool(Json *object, const char *key, bool truth) {
    json_set(object, key, json_new_bool(object->arena, truth));
}

void json_set_time(Json *object, const char *key, int64_t ms) {
    if (ms != 0)
        json_set_text(object, key, time_text(ms).text);
}

void json_set_time_ns(Json *object, const char *key, int64_t ns) {
    json_set_text(object, key, time_ns_text(ns).text);
}

Json *json_set_object(Json *object, const char *key) {
    Json *member = json_new_object(object->arena);
    json_set(object, key, member);
    return member;
}

Json *json_set_array(Json *object, const char *key) {
    Json *member = json_new_array(object->arena);
    json_set(object, key, member);
    return member;
}

void json_set_from(Json *object, const Json *from, Texts keys) {
    for (size_t i = 0; i < keys.count; i++)
        json_set(object, keys.items[i], json_get(from, keys.items[i]));
}

void json_remove(Json *object, const char *key) {
    JsonMember *member = member_of(object, bytes_of(key));
    if (member)
        memmove(member, member + 1, (size_t)(object->items + --object->count - member) * sizeof *member);
}

void json_append(Json *array, const Json *value) {
    json_add_member(array, (Bytes){0}, value);
}

Json *json_append_object(Json *array) {
    Json *element = json_new_object(array->arena);
    json_append(array, element);
    return element;
}
