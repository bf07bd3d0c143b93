#include "runner/mcp/schema.h"

#define COMBINATORS TEXTS("anyOf", "oneOf", "allOf")

static void add_missing_items(Json *schema) {
    if (json_type(schema) != JSON_OBJECT)
        return;
    const Json *type = json_get(schema, "type");
    bool is_array = text_equal(json_text(type), "array");
    for (size_t i = 0; i < json_count(type); i++)
        is_array |= text_equal(json_text(json_at(type, i)), "array");
    if (is_array && !json_get(schema, "items"))
        json_set_object(schema, "items");
    add_missing_items(json_get(schema, "items"));
    add_missing_items(json_get(schema, "additionalProperties"));
    Texts holders = TEXTS("properties", "anyOf", "oneOf", "allOf");
    for (size_t h = 0; h < holders.count; h++)
        for (size_t i = 0; i < json_count(json_get(schema, holders.items[h])); i++)
            add_missing_items(json_at(json_get(schema, holders.items[h]), i));
}

/* Adds the properties that only the parts of a combinator have. Where parts differ, either is taken. */
static void gather_properties(const Json *schema, const Json *own, Json *properties) {
    Texts combinators = COMBINATORS;
    for (size_t c = 0; c < combinators.count; c++) {
        const Json *parts = json_get(schema, combinators.items[c]);
        for (size_t p = 0; p < json_count(parts); p++) {
            const Json *added = json_get(json_at(parts, p), "properties");
            for (size_t i = 0; i < json_count(added); i++) {
                const JsonMember *member = &added->items[i];
                const Json *known = json_get_bytes(properties, member->key);
                if (!known) {
                    json_add_member(properties, member->key, member->value);
                } else if (!json_get_bytes(own, member->key) && !json_same(known, member->value)) {
                    Json *either = json_set_array(json_set_object(properties, member->key.data), "anyOf");
                    json_append(either, known);
                    json_append(either, member->value);
                }
            }
            gather_properties(json_at(parts, p), own, properties);
        }
    }
}

Json *schema_for_models(Arena *arena, const Json *input, Buffer *description) {
    Json *schema = json_type(input) == JSON_OBJECT ? json_clone(arena, input) : json_new_object(arena);
    const Json *own = json_get(schema, "properties");
    Json *properties = own ? json_clone_top(arena, own) : json_new_object(arena);
    gather_properties(schema, own, properties);
    json_set_text(schema, "type", "object");
    json_set(schema, "properties", properties);

    Texts refused = TEXTS("anyOf", "oneOf", "allOf", "not", "enum", "const");
    Json *rest = json_new_object(arena);
    json_set_from(rest, schema, refused);
    if (json_count(rest) > 0)
        buffer_printf(description, " The arguments must also fit this JSON Schema: %s",
                      json_compact(arena, rest).data);
    for (size_t i = 0; i < refused.count; i++)
        json_remove(schema, refused.items[i]);
    json_remove(schema, "$schema");
    add_missing_items(schema);
    return schema;
}
