#include "cli/config/host_paths.h"

#include "lib/base/buffer.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *path_real(Arena *arena, const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? text_copy(arena, real) : NULL;
}

Texts paths_matching(Arena *arena, const char *folder, const char *pattern) {
    AUTO_BUFFER Buffer whole = buffer_new(BUFFER_ROOMY);
    for (const char *at = folder; at && *at; at++)
        buffer_printf(&whole, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buffer_printf(&whole, "%s%s", folder ? "/" : "", pattern);
    Texts paths = {0};
    glob_t found;
    if (glob(text_from(arena, buffer_bytes(&whole)), GLOB_TILDE_CHECK, NULL, &found) == 0)
        paths = texts_copy(arena, texts_of((const char *const *)found.gl_pathv));
    globfree(&found);
    return paths;
}
