/* Whatever YAML is taken is JSON that our own parser reads back the same. */
#include "cli/import/yaml.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    Json *value = NULL, *again = NULL;
    if (refused(yaml_parse(arena, input, &value)))
        return;
    require(succeeded(json_parse(arena, json_compact(arena, value), &again)));
    require(json_same(value, again));
}
