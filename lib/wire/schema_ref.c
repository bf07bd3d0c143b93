#include "lib/wire/schema_ref.h"

enum { STEPS_MAX = 6 };

const Json *schema_target(const Json *root, const Json *schema) {
    const char *reference = json_get_text(schema, "$ref");
    if (!reference || *reference != '#')
        return NULL;
    if (!reference[1] || reference[1] == '/') {
        AUTO_ARENA Arena *arena = arena_new();
        Bytes pointer;
        return percent_decode(arena, bytes_of(reference + 1), &pointer)
                   ? json_find(root, text_from(arena, pointer))
                   : NULL;
    }
    Texts holders = TEXTS("$defs", "definitions");
    for (size_t h = 0; h < holders.count; h++) {
        const Json *defined = json_get(root, holders.items[h]);
        for (size_t i = 0; i < json_count(defined); i++)
            if (text_equal(json_get_text(json_at(defined, i), "$anchor"), reference + 1) ||
                text_equal(json_get_text(json_at(defined, i), "$id"), reference))
                return json_at(defined, i);
    }
    return NULL;
}

static const Json *only_part(const Json *schema) {
    Texts combinators = TEXTS("allOf", "anyOf", "oneOf");
    for (size_t c = 0; c < combinators.count; c++) {
        const Json *parts = json_get(schema, combinators.items[c]);
        if (json_count(parts) == 1)
            return json_at(parts, 0);
        for (size_t i = 0; json_count(parts) == 2 && i < 2; i++)
            if (text_equal(json_get_text(json_at(parts, i), "type"), "null"))
                return json_at(parts, 1 - i);
    }
    return NULL;
}

const Json *schema_of_parts(const Json *root, const Json *schema) {
    for (int steps = 0; schema && steps <= STEPS_MAX; steps++) {
        if (json_get(schema, "properties") || json_get(schema, "items"))
            return schema;
        schema = json_get(schema, "$ref") ? schema_target(root, schema) : only_part(schema);
    }
    return NULL;
}
