#include "cli/config/source.h"

#include "lib/base/file.h"

#include <unistd.h>

Result source_read(Arena *arena, const char *path, size_t limit, Bytes *text) {
    if (!text_equal(path, "-"))
        return file_read_text(arena, path, limit, text);
    Bytes saved;
    TRY(fd_read_all(arena, STDIN_FILENO, limit, &saved));
    return text_from_saved(arena, saved, text);
}

Result source_load(Arena *arena, const char *path, Source *source) {
    *source = (Source){.path = text_equal(path, "-") ? "stdin" : path};
    TRY(source_read(arena, path, JSON_BODY_MAX, &source->text));
    return in_context(json_parse(arena, source->text, &source->json), "%s", source->path);
}

static bool contains(const Json *tree, const Json *value) {
    for (size_t i = 0; tree != value && i < json_count(tree); i++)
        if (contains(json_at(tree, i), value))
            return true;
    return value && tree == value;
}

bool source_holds(const Source *source, const Json *value) {
    return contains(source->json, value);
}

const char *source_place(Arena *arena, const Source *source, const Json *value) {
    if (!value || value->offset == 0 || value->offset >= source->text.size)
        return source->path;
    JsonPlace place = json_place(source->text, value->offset);
    return text_format(arena, "%s:%zu:%zu", source->path, place.line, place.column);
}

Result source_blame(const Source *source, const Json *const *culprit, Result result) {
    if (succeeded(result))
        return result;
    AUTO_ARENA Arena *arena = arena_new();
    return in_context(result, "%s", source_place(arena, source, culprit ? *culprit : NULL));
}
