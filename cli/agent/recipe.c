#include "cli/agent/recipe.h"

#include "lib/base/embedded.h"
#include "lib/base/file.h"

static const Shape recipe_shape =
    SHAPE(Recipe, {TEXT_FIELD("install", Recipe, install), .required = true},
          {TEXTS_FIELD("binaries", Recipe, binaries)}, {TEXTS_FIELD("parts", Recipe, parts)},
          {TEXT_FIELD("model", Recipe, model), .required = true}, {TEXT_MAP_FIELD("env", Recipe, env)},
          {TEXTS_FIELD("arguments", Recipe, arguments)},
          {TEXTS_FIELD("withoutOwnTools", Recipe, without_own_tools)});

static const char *name_of(Arena *arena, const EmbeddedFile *file) {
    return text_starts_with(file->path, "recipes/") ? text_before(arena, path_base(file->path), ".") : NULL;
}

Texts recipe_names(Arena *arena) {
    Texts names = {0};
    for (const EmbeddedFile *file = embedded_starter; file->path; file++)
        if (name_of(arena, file))
            PUSH(arena, &names, name_of(arena, file));
    return names;
}

Result recipe_find(Arena *arena, const char *name, const Recipe **recipe) {
    *recipe = NULL;
    for (const EmbeddedFile *file = embedded_starter; file->path; file++) {
        if (!text_equal(name_of(arena, file), name))
            continue;
        Recipe *found = NEW(arena, Recipe);
        TRY(in_context(shape_parse(arena, &recipe_shape, file->content, found), "%s", file->path));
        found->name = name;
        *recipe = found;
    }
    return ok();
}
