/* An array of a schema and a value. In each style a check ends with a verdict or a limit, and says why. */
#include "proxy/schema.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    Json *parts;
    if (refused(json_parse(arena, input, &parts)) || json_count(parts) != 2)
        return;
    const Json *value = json_at(parts, 1);
    for (SchemaStyle style = SCHEMA_CLOSED; style <= SCHEMA_STANDARD; style++) {
        const Schema *schema = NULL;
        const Json *culprit = NULL;
        if (refused(schema_compile(arena, json_at(parts, 0), "input", style, &schema, &culprit))) {
            require(culprit);
            continue;
        }
        Result result = schema_check(schema, value, "input");
        require(succeeded(result) || result.reason == REASON_INVALID_REQUEST ||
                result.reason == REASON_TOO_LARGE);
        if (refused(result))
            continue;
        require(schema_takes(schema, value->type));
        if (value->type == JSON_OBJECT && style == SCHEMA_STANDARD && schema_always_has(schema, "a"))
            require(json_get(value, "a"));
        const Json *complete = schema_complete(arena, schema, value, arena_size(arena) + MIB);
        require(style != SCHEMA_STANDARD || json_same(complete, value));
    }
}
