#include "policy/advice.h"

#include "lib/base/file.h"
#include "lib/wire/built.h"

#include <string.h>

/* A relative path is taken from /workspace. NULL if `program` does not look like a file of the workspace. */
static const char *advice_for_workspace(Arena *arena, const Manifest *manifest, const char *program) {
    const char *absolute = NULL;
    bool placed = strchr(program, '/') && succeeded(workspace_directory(arena, program, &absolute)) &&
                  workspace_area_folder(arena, absolute);
    if (!placed && !text_starts_with(program, "./") && !text_starts_with(program, "/workspace/"))
        return NULL;
    Texts folders = built_program_folders(arena, manifest->environment, manifest->helper_executables);
    if (placed && program_is_built(manifest->environment, folders, absolute))
        return text_format(arena, "write its absolute path, %s", absolute);
    if (!placed && folders.count > 0)
        return text_format(arena, "write the absolute path of a file under %s",
                           texts_join(arena, folders, ", "));
    const char *folder = placed ? workspace_area_folder(arena, absolute) : "/workspace/output";
    if (manifest->environment == ENVIRONMENT_DEVELOPMENT)
        return text_format(
            arena,
            "to run what was built, add \"%s\" to helperExecutables and run `capgate apply`, then "
            "write the program's absolute path",
            folder);
    return text_format(
        arena,
        "outside development, a program in the workspace needs its folder in helperExecutables, and "
        "runs only as a child of one of: %s",
        texts_join(arena, manifest->allowed_executables, ", "));
}

static const char *advice_for(Arena *arena, const Manifest *manifest, const char *program) {
    Texts allowed = manifest->allowed_executables;
    const char *advice = advice_for_workspace(arena, manifest, program);
    if (advice)
        return advice;
    const char *lead = "write argv[0] exactly as one of";
    if (strchr(program, ' '))
        lead = "give each argument its own entry of argv, after one of";
    else if (executable_is_shell(program))
        lead = "there is no shell, so run one of these directly";
    Texts namesakes = {0};
    for (size_t i = 0; i < allowed.count; i++)
        if (text_equal(path_base(allowed.items[i]), path_base(program)) && !strchr(program, ' '))
            PUSH(arena, &namesakes, allowed.items[i]);
    return allowed.count == 0 ? NULL
                              : text_format(arena, "%s: %s", lead,
                                            texts_join(arena, namesakes.count ? namesakes : allowed, ", "));
}

Result refuse_program(const Manifest *manifest, const char *program) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *shown = text_printable(arena, bytes_slice(bytes_of(program), 0, 120));
    const char *advice = advice_for(arena, manifest, program);
    if (!advice)
        return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                    "\"%s\" is not allowed: the manifest's allowedExecutables is empty", shown);
    return fail(REASON_EXECUTABLE_NOT_ALLOWED, "\"%s\" is not in the manifest's allowedExecutables; %s",
                shown, text_printable(arena, bytes_of(advice)));
}
