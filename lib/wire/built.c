#include "lib/wire/built.h"

#include "lib/wire/path.h"

#include <string.h>

static bool may_hold_programs(Environment environment, const char *entry) {
    return environment == ENVIRONMENT_DEVELOPMENT && text_starts_with(entry, "/workspace/");
}

bool program_is_built(Environment environment, Texts helpers, const char *path) {
    if (!path || !may_hold_programs(environment, path) || !path_is_normal(path))
        return false;
    for (size_t i = 0; i < helpers.count; i++) {
        const char *entry = helpers.items[i];
        if (may_hold_programs(environment, entry) && text_starts_with(path, entry) &&
            (path[strlen(entry)] == '/' || path[strlen(entry)] == '\0'))
            return true;
    }
    return false;
}

Texts built_program_folders(Arena *arena, Environment environment, Texts helpers) {
    Texts folders = {0};
    for (size_t i = 0; i < helpers.count; i++)
        if (may_hold_programs(environment, helpers.items[i]))
            PUSH(arena, &folders, helpers.items[i]);
    return folders;
}
