#include "lib/wire/tool_caches.h"

#include <string.h>

static const char *const cache_folders[] = {"/__pycache__/", "/.pytest_cache/", "/.mypy_cache/",
                                            "/.ruff_cache/", "/.cache/",        "/.npm/"};

bool is_in_tool_cache(Arena *arena, const char *path) {
    const char *as_folder = text_format(arena, "%s/", path);
    for (size_t i = 0; i < COUNT(cache_folders); i++)
        if (strstr(as_folder, cache_folders[i]))
            return true;
    return false;
}
