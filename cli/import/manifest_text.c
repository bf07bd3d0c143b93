#include "cli/import/manifest_text.h"

#include "lib/base/map.h"
#include "lib/wire/json_reader.h"

#include <string.h>

enum { ONE_LINE_MAX = 80 };

static size_t end_of(Bytes text, const Json *value) {
    JsonReader reader = json_reader(bytes_slice(text, value->offset, SIZE_MAX), JSON_DEPTH_MAX);
    JsonToken token;
    if (json_read_value(&reader, &token))
        json_read_rest(&reader, &token);
    return value->offset + reader.at;
}

/* What starts a member's line: the file's own line end and indentation. */
static const char *line_start(Arena *arena, Bytes text, const Json *manifest) {
    const char *space = text.data + manifest->offset + 1;
    Bytes start = {space, strspn(space, " \t\r\n")};
    return memchr(start.data, '\n', start.size) ? text_from(arena, start) : " ";
}

static Bytes splice(Arena *arena, Bytes text, size_t from, size_t to, const char *inserted) {
    return bytes_of(text_format(arena, "%.*s%s%.*s", (int)from, text.data, inserted, (int)(text.size - to),
                                text.data + to));
}

static const char *list_text(Arena *arena, Texts names, const char *start) {
    Texts quoted = {0};
    for (size_t i = 0; i < names.count; i++)
        PUSH(arena, &quoted, json_compact(arena, json_new_text(arena, names.items[i])).data);
    const char *line = texts_join(arena, quoted, ", "), *indent = strrchr(start, '\n');
    if (strlen(line) <= ONE_LINE_MAX || !indent)
        return text_format(arena, "[%s]", line);
    const char *inner = text_format(arena, "%s%s", start, indent + 1);
    return text_format(arena, "[%s%s%s]", inner, texts_join(arena, quoted, text_format(arena, ",%s", inner)),
                       start);
}

static Result edit_list(Arena *arena, const char *key, Texts added, Texts removed, Bytes *text) {
    Json *manifest = NULL;
    TRY(json_parse(arena, *text, &manifest));
    const Json *list = json_get(manifest, key);
    Map *settled = map_new_in(arena);
    Texts names = {0};
    for (size_t i = 0; i < removed.count; i++)
        map_put(settled, bytes_of(removed.items[i]), manifest);
    for (size_t i = 0; i < json_count(list); i++)
        if (!map_put(settled, json_bytes(json_at(list, i)), manifest))
            PUSH(arena, &names, json_text(json_at(list, i)));
    size_t kept = names.count;
    for (size_t i = 0; i < added.count; i++)
        if (!map_put(settled, bytes_of(added.items[i]), manifest))
            PUSH(arena, &names, added.items[i]);
    if (kept == json_count(list) && names.count == kept)
        return ok();
    const char *start = line_start(arena, *text, manifest);
    if (!list) {
        size_t end = end_of(*text, json_at(manifest, manifest->count - 1));
        *text = splice(arena, *text, end, end,
                       text_format(arena, ",%s\"%s\": %s", start, key, list_text(arena, names, start)));
    } else if (kept > 0 && kept == json_count(list) && names.count == kept + 1) {
        size_t end = end_of(*text, json_at(list, kept - 1));
        *text = splice(arena, *text, end, end, text_format(arena, ", \"%s\"", names.items[kept]));
    } else {
        *text = splice(arena, *text, list->offset, end_of(*text, list), list_text(arena, names, start));
    }
    return ok();
}

Result manifest_text_allow(Arena *arena, Bytes text, Texts added, Texts removed, Bytes *edited) {
    *edited = text;
    TRY(edit_list(arena, "allowedTools", added, removed, edited));
    return edit_list(arena, "allowedOps", TEXTS("tool_call"), (Texts){0}, edited);
}
