#include "policy/advice.h"

#include "lib/base/file.h"
#include "lib/wire/built.h"

#include <string.h>

enum { PROGRAMS_LISTED_MAX = 16 };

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

static Texts namesakes(Arena *arena, Texts paths, const char *name) {
    Texts found = {0};
    for (size_t i = 0; i < paths.count; i++)
        if (text_equal(path_base(paths.items[i]), name))
            PUSH(arena, &found, paths.items[i]);
    return found;
}

const char *program_meant(Arena *arena, const Manifest *manifest, const char *program, const char *cwd) {
    if (program[0] == '/')
        return NULL;
    if (!strchr(program, '/')) {
        Texts allowed = namesakes(arena, manifest->allowed_executables, program);
        return allowed.count > 0 ? allowed.items[0] : NULL;
    }
    const char *from_top = NULL, *from_cwd = NULL;
    if (failed(workspace_directory(arena, path_join(arena, cwd, program), &from_cwd)) ||
        (succeeded(workspace_directory(arena, program, &from_top)) && !text_equal(from_top, from_cwd)))
        return NULL;
    return program_is_built(manifest->environment, manifest->helper_executables, from_cwd) ? from_cwd : NULL;
}

/* Installers put programs in the folder of the workspace that is on the manifest's PATH, if there is one. */
static const char *install_folder(Arena *arena, const Manifest *manifest, Texts built) {
    for (size_t i = 0; i < manifest->env.count; i++) {
        if (!text_equal(manifest->env.items[i].key, "PATH"))
            continue;
        for (Bytes rest = bytes_of(manifest->env.items[i].value), folder; bytes_split(&rest, ':', &folder);)
            if (program_is_built(manifest->environment, built, text_from(arena, folder)))
                return text_from(arena, folder);
    }
    return built.items[0];
}

/* A toolchain has too many programs to list in a message. */
static const char *advice_among_many(Arena *arena, const Manifest *manifest, const char *program) {
    Texts built = built_program_folders(arena, manifest->environment, manifest->helper_executables);
    Texts helpers = namesakes(arena, manifest->helper_executables, path_base(program));
    if (strchr(program, ' '))
        return "give the program and each argument its own entry of argv";
    if (helpers.count > 0 && built.count > 0)
        return text_format(
            arena,
            "%s, so run a listed program directly. For pipes, variables or a helper, write a #! script "
            "under %s, make it executable, and run that",
            executable_is_shell(program) ? "there is no shell" : "it is only a helper",
            texts_contain(built, "/workspace/state") ? "/workspace/state" : built.items[0]);
    if (executable_is_shell(program))
        return "there is no shell, so run a listed program directly";
    Texts names = {0};
    for (size_t i = 0; i < manifest->allowed_executables.count; i++)
        PUSH(arena, &names, path_base(manifest->allowed_executables.items[i]));
    const char *nearest = texts_nearest(names, path_base(program));
    const char *guess = nearest
                            ? text_format(arena, "the nearest is %s. Otherwise, ",
                                          namesakes(arena, manifest->allowed_executables, nearest).items[0])
                            : "";
    const char *own =
        built.count == 0
            ? ""
            : text_format(arena, "write the path of what you built or installed, such as %s/%s; or ",
                          install_folder(arena, manifest, built), path_base(program));
    return text_format(arena,
                       "%s%sa person can add a program of the host to that list, and run `capgate apply`",
                       guess, own);
}

static const char *advice_for(Arena *arena, const Manifest *manifest, const char *program) {
    Texts allowed = manifest->allowed_executables;
    const char *advice = advice_for_workspace(arena, manifest, program);
    if (advice || allowed.count == 0)
        return advice;
    Texts alike = strchr(program, ' ') ? (Texts){0} : namesakes(arena, allowed, path_base(program));
    if (alike.count == 0 && allowed.count > PROGRAMS_LISTED_MAX)
        return advice_among_many(arena, manifest, program);
    const char *lead = "write argv[0] exactly as one of";
    if (strchr(program, ' '))
        lead = "give each argument its own entry of argv, after one of";
    else if (executable_is_shell(program))
        lead = "there is no shell, so run one of these directly";
    return text_format(arena, "%s: %s", lead, texts_join(arena, alike.count ? alike : allowed, ", "));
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
