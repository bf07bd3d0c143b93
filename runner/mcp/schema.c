#include "runner/mcp/schema.h"

#include "lib/wire/schema_ref.h"

#include <string.h>

#define COMBINATORS TEXTS("anyOf", "oneOf", "allOf")
#define REFUSED_AT_TOP TEXTS("anyOf", "oneOf", "allOf", "not", "enum", "const", "$ref")
/* The definition that keeps those, if a reference leads into them. */
#define MOVED "capgate.arguments"

enum { GATHERED_MAX = 1000, GATHERING_DEPTH_MAX = 32 };

static bool leads_into_refused(const char *reference) {
    Texts refused = REFUSED_AT_TOP;
    for (size_t i = 0; reference && text_starts_with(reference, "#/") && i < refused.count; i++)
        if (bytes_is((Bytes){reference + 2, strcspn(reference + 2, "/")}, refused.items[i]))
            return true;
    return false;
}

/* *moved is set if a reference now leads into the definition MOVED. */
static void respell(Json *schema, bool *moved) {
    if (json_type(schema) != JSON_OBJECT)
        return;
    if (leads_into_refused(json_get_text(schema, "$ref"))) {
        json_set_text(schema, "$ref",
                      text_format(schema->arena, "#/$defs/" MOVED "%s", json_get_text(schema, "$ref") + 1));
        *moved = true;
    }
    if (json_type(json_get(schema, "items")) == JSON_ARRAY) {
        json_set(schema, "prefixItems", json_get(schema, "items"));
        json_remove(schema, "items");
        json_set(schema, "items", json_get(schema, "additionalItems"));
        json_remove(schema, "additionalItems");
    }
    const Json *type = json_get(schema, "type");
    bool is_array = text_equal(json_text(type), "array");
    for (size_t i = 0; i < json_count(type); i++)
        is_array |= text_equal(json_text(json_at(type, i)), "array");
    if (is_array && !json_get(schema, "items"))
        json_set_object(schema, "items");
    Texts singles = TEXTS("items", "additionalProperties", "contains", "not", "if", "then", "else");
    for (size_t s = 0; s < singles.count; s++)
        respell(json_get(schema, singles.items[s]), moved);
    Texts holders = TEXTS("properties", "patternProperties", "prefixItems", "anyOf", "oneOf", "allOf",
                          "$defs", "definitions");
    for (size_t h = 0; h < holders.count; h++) {
        const Json *held = json_get(schema, holders.items[h]);
        for (size_t i = 0; i < json_count(held); i++)
            respell(json_at(held, i), moved);
    }
}

typedef struct {
    const Json *root;
    Json *properties;
    int parts_left;
} Gathering;

/* Adds the properties that only a reference or the parts of a combinator have. Where parts differ, either is
 * taken. */
static void gather_properties(Gathering *gathering, const Json *schema, int depth) {
    if (!schema || gathering->parts_left-- <= 0 || depth > GATHERING_DEPTH_MAX)
        return;
    const Json *added = json_get(schema, "properties"), *own = json_get(gathering->root, "properties");
    for (size_t i = 0;
         json_type(added) == JSON_OBJECT && added != own && i < added->count && gathering->parts_left-- > 0;
         i++) {
        const JsonMember *member = &added->items[i];
        const Json *known = json_get_bytes(gathering->properties, member->key);
        if (!known) {
            json_add_member(gathering->properties, member->key, member->value);
        } else if (!json_get_bytes(own, member->key) && !json_same(known, member->value)) {
            /* One flat list, however many parts there are. */
            const Json *earlier = json_count(known) == 1 ? json_get(known, "anyOf") : NULL;
            Arena *arena = gathering->properties->arena;
            Json *either = earlier ? json_clone_top(arena, earlier) : json_new_array(arena);
            if (!earlier)
                json_append(either, known);
            json_append(either, member->value);
            json_set(json_set_object(gathering->properties, member->key.data), "anyOf", either);
        }
    }
    gather_properties(gathering, schema_target(gathering->root, schema), depth + 1);
    Texts combinators = COMBINATORS;
    for (size_t c = 0; c < combinators.count; c++) {
        const Json *parts = json_get(schema, combinators.items[c]);
        for (size_t p = 0; p < json_count(parts); p++)
            gather_properties(gathering, json_at(parts, p), depth + 1);
    }
}

Json *schema_for_models(Arena *arena, const Json *input, Buffer *description) {
    Json *schema = json_type(input) == JSON_OBJECT ? json_clone(arena, input) : json_new_object(arena);
    const Json *own = json_get(schema, "properties"), *target = schema_target(schema, schema);
    Gathering gathering = {
        schema, json_type(own) == JSON_OBJECT ? json_clone_top(arena, own) : json_new_object(arena),
        GATHERED_MAX};
    gather_properties(&gathering, schema, 0);
    json_set_text(schema, "type", "object");
    json_set(schema, "properties", gathering.properties);
    if (!json_get(schema, "required"))
        json_set(schema, "required", json_get(target, "required"));
    json_remove(schema, "$schema");
    bool moved = false;
    respell(schema, &moved);

    Texts refused = REFUSED_AT_TOP;
    Json *rest = json_new_object(arena);
    json_set_from(rest, schema, refused);
    if (json_count(rest) > 0)
        buffer_printf(description, " The arguments must also fit this JSON Schema: %s",
                      json_compact(arena, rest).data);
    for (size_t i = 0; i < refused.count; i++)
        json_remove(schema, refused.items[i]);
    if (moved)
        json_set(json_type(json_get(schema, "$defs")) == JSON_OBJECT ? json_get(schema, "$defs")
                                                                     : json_set_object(schema, "$defs"),
                 MOVED, rest);
    return schema;
}
