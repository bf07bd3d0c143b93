/* Each tool of a description decodes as it is saved, has a name of its own, and goes only to --base-url. */
#include "cli/import/openapi/openapi.h"
#include "lib/base/map.h"
#include "proxy/tool.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    ImportOptions options = {.base_url = input.size % 2 ? "https://given.example" : NULL};
    Import import = {0};
    if (refused(openapi_import(arena, input, &options, &import)))
        return;
    Map *names = map_new_in(arena);
    for (size_t i = 0; i < import.tools.count; i++) {
        Json *saved = NULL;
        Tool tool = {0};
        require(succeeded(json_parse(arena, json_pretty(arena, import.tools.items[i]), &saved)));
        require(succeeded(tool_decode(arena, saved, &tool, NULL)));
        require(name_is_plain(tool.name, 64, "_-") && !map_put(names, bytes_of(tool.name), saved));
        require(!options.base_url || text_equal(tool.base.origin, options.base_url));
    }
    for (size_t i = 0; i < import.skipped.count; i++)
        require(import.skipped.items[i].name && *import.skipped.items[i].cause);
}
