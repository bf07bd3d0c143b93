/* What a schema says of a value's parts, and filling them in. */
#include "proxy/schema_private.h"

#include <string.h>

const Schema *schema_own_property(const Schema *schema, Bytes name) {
    for (size_t i = 0; i < schema->properties.count; i++)
        if (bytes_equal(schema->properties.items[i].name, name))
            return schema->properties.items[i].schema;
    return NULL;
}

bool schema_takes(const Schema *schema, JsonType type) {
    return schema->possible & TYPE_BIT(type);
}

static const Schema *only_choice(SchemaParts choices, JsonType type) {
    const Schema *only = NULL;
    for (size_t i = 0; i < choices.count; i++) {
        if (!schema_takes(choices.items[i].schema, type))
            continue;
        if (only)
            return NULL;
        only = choices.items[i].schema;
    }
    return only;
}

typedef const void *Question(const Schema *schema, Bytes name);

/* The first answer from the schemas that a value of this type must fit. The schema's weight bounds the walk.
 */
static const void *ask(const Schema *schema, JsonType type, Question *question, Bytes name) {
    if (!schema)
        return NULL;
    const void *answer = question(schema, name);
    answer = answer ? answer : ask(schema->target, type, question, name);
    if (schema->style != SCHEMA_STANDARD)
        return answer;
    for (size_t i = 0; !answer && i < schema->all.count; i++)
        answer = ask(schema->all.items[i].schema, type, question, name);
    answer = answer ? answer : ask(only_choice(schema->any, type), type, question, name);
    return answer ? answer : ask(only_choice(schema->one, type), type, question, name);
}

static const void *its_property(const Schema *schema, Bytes name) {
    return schema_own_property(schema, name);
}

/* After a prefix, `items` is not the schema of every element. */
static const void *its_items(const Schema *schema, Bytes name) {
    (void)name;
    return schema->prefix.count ? NULL : schema->items;
}

static const void *its_default(const Schema *schema, Bytes name) {
    (void)name;
    return schema->fallback;
}

static const void *if_closed(const Schema *schema, Bytes name) {
    (void)name;
    bool is_object = !schema->types || schema->types & TYPE_BIT(JSON_OBJECT);
    return !is_object || (schema->closed && schema->patterned.count == 0) ? schema : NULL;
}

static const void *if_integer(const Schema *schema, Bytes name) {
    (void)name;
    return schema->types & TYPE_BIT(TYPE_INTEGER) ? schema : NULL;
}

static const Json *default_of(const Schema *schema) {
    return schema && schema->style != SCHEMA_STANDARD ? ask(schema, JSON_OBJECT, its_default, (Bytes){0})
                                                      : NULL;
}

static const void *if_always_there(const Schema *schema, Bytes name) {
    for (size_t i = 0; i < json_count(schema->required); i++)
        if (bytes_equal(json_at(schema->required, i)->text, name))
            return schema;
    return default_of(schema_own_property(schema, name));
}

const Schema *schema_property(const Schema *schema, const char *name) {
    return ask(schema, JSON_OBJECT, its_property, bytes_of(name));
}

const Schema *schema_items(const Schema *schema) {
    return ask(schema, JSON_ARRAY, its_items, (Bytes){0});
}

bool schema_is_open(const Schema *schema) {
    return !ask(schema, JSON_OBJECT, if_closed, (Bytes){0});
}

bool schema_always_has(const Schema *schema, const char *name) {
    return ask(schema, JSON_OBJECT, if_always_there, bytes_of(name));
}

typedef struct {
    Arena *arena;
    size_t arena_max;
    bool unfinished;
} Filling;

static Json *complete(Filling *filling, const Schema *schema, const Json *value, int defaults);

static bool has_room(Filling *filling) {
    filling->unfinished |= arena_size(filling->arena) > filling->arena_max;
    return !filling->unfinished;
}

/* `filled` is `value` until something in it changes. */
static Json *add_defaults(Filling *filling, const Schema *schema, const Json *value, Json *filled,
                          int defaults) {
    for (; schema && schema->style != SCHEMA_STANDARD; schema = schema->target)
        for (size_t i = 0; i < schema->properties.count; i++) {
            const SchemaPart *property = &schema->properties.items[i];
            const Json *fallback = default_of(property->schema);
            if (!fallback || json_get_bytes(filled, property->name) || !has_room(filling))
                continue;
            filled = filled == value ? json_clone_top(filling->arena, value) : filled;
            json_add_member(filled, property->name,
                            complete(filling, property->schema, fallback, defaults + 1));
        }
    return filled;
}

/* `defaults` is how deep the value lies within a default. */
static Json *complete(Filling *filling, const Schema *schema, const Json *value, int defaults) {
    int64_t integer;
    if (value->type == JSON_NUMBER && strpbrk(value->text.data, ".eE-") && json_to_int(value, &integer) &&
        ask(schema, JSON_NUMBER, if_integer, (Bytes){0}))
        return json_new_int(filling->arena, integer);
    filling->unfinished |= defaults > JSON_GIVEN_DEPTH_MAX;
    Json *filled = (Json *)value;
    const Schema *items = value->type == JSON_ARRAY ? schema_items(schema) : NULL;
    for (size_t i = 0; i < json_count(value) && has_room(filling); i++) {
        const JsonMember *member = &value->items[i];
        const Schema *inner = member->key.data ? ask(schema, JSON_OBJECT, its_property, member->key) : items;
        Json *part =
            inner ? complete(filling, inner, member->value, defaults + (defaults > 0)) : member->value;
        if (part == member->value)
            continue;
        filled = filled == value ? json_clone_top(filling->arena, value) : filled;
        filled->items[i].value = part;
    }
    return value->type == JSON_OBJECT ? add_defaults(filling, schema, value, filled, defaults) : filled;
}

Json *schema_complete(Arena *arena, const Schema *schema, const Json *value, size_t arena_max) {
    return complete(&(Filling){arena, arena_max}, schema, value, 0);
}

bool schema_default_ends(Arena *arena, const Schema *schema, size_t arena_max) {
    Filling filling = {arena, arena_max};
    complete(&filling, schema, schema->fallback, 1);
    return !filling.unfinished;
}
