#include "lib/wire/path.h"

#include <string.h>

static const char *const area_names[] = {"", "input", "output", "logs", "state", "tmp"};

static WorkspaceArea area_named(Bytes name) {
    if (bytes_is(name, "inputs"))
        return AREA_INPUT;
    if (bytes_is(name, "outputs"))
        return AREA_OUTPUT;
    for (WorkspaceArea area = AREA_INPUT; area <= AREA_TMP; area++)
        if (bytes_is(name, area_names[area]))
            return area;
    return AREA_NONE;
}

WorkspaceArea workspace_area(const char *path) {
    return area_named((Bytes){path, strcspn(path, "/")});
}

bool area_is_like_output(WorkspaceArea area) {
    return area == AREA_OUTPUT || area == AREA_STATE;
}

static Result outside(const char *written, const char *why) {
    return fail(
        REASON_PATH_OUTSIDE_WORKSPACE,
        "%s; use a path under input/, output/, logs/ or state/, such as \"output/result.csv\" (got \"%s\")",
        why, written);
}

/* Gives "" for the workspace itself. */
static Result normalise(Arena *arena, const char *written, const char **path) {
    size_t length = strlen(written);
    if (length > WORKSPACE_PATH_MAX)
        return fail(REASON_TOO_LARGE, "a path may have %d bytes; this one has %zu", WORKSPACE_PATH_MAX,
                    length);
    if (!utf8_valid(bytes_of(written)))
        return fail(REASON_INVALID_REQUEST, "a path must be UTF-8");

    Texts parts = {0};
    bool needs_root = written[0] == '/';
    for (Bytes rest = bytes_of(written), part; bytes_split(&rest, '/', &part);) {
        if (part.size == 0 || bytes_is(part, "."))
            continue;
        if (bytes_is(part, ".."))
            return outside(written, "\"..\" is not allowed");
        if (part.size > WORKSPACE_NAME_MAX)
            return fail(REASON_TOO_LARGE, "a name in a path may have %d bytes", WORKSPACE_NAME_MAX);
        if (needs_root && !bytes_is(part, "workspace"))
            break;
        if (needs_root)
            needs_root = false;
        else if (parts.count > 0)
            PUSH(arena, &parts, text_from(arena, part));
        else if (area_named(part) != AREA_NONE)
            PUSH(arena, &parts, area_names[area_named(part)]);
        else
            return outside(written, "the workspace has no such top folder");
    }
    if (needs_root)
        return outside(written, "that is outside /workspace");
    *path = texts_join(arena, parts, "/");
    return ok();
}

Result workspace_folder_path(Arena *arena, const char *written, const char **path) {
    const char *normal = "";
    TRY(normalise(arena, written, &normal));
    if (workspace_area(normal) == AREA_TMP)
        return outside(written, "tmp/ exists only while a program runs");
    *path = normal;
    return ok();
}

Result workspace_file_path(Arena *arena, const char *written, const char **path) {
    const char *normal = "";
    TRY(workspace_folder_path(arena, written, &normal));
    if (!strchr(normal, '/') || text_ends_with(written, "/"))
        return fail(REASON_INVALID_REQUEST, "name a file, such as \"output/result.csv\"; \"%s\" is a folder",
                    written);
    *path = normal;
    return ok();
}

Result workspace_directory(Arena *arena, const char *written, const char **absolute) {
    const char *normal = "";
    TRY(normalise(arena, written, &normal));
    *absolute = *normal ? text_format(arena, "/workspace/%s", normal) : "/workspace";
    return ok();
}

const char *workspace_area_folder(Arena *arena, const char *absolute) {
    if (!text_starts_with(absolute, "/workspace/"))
        return NULL;
    const char *name = text_before(arena, absolute + sizeof "/workspace", "/");
    WorkspaceArea area = workspace_area(name);
    return area != AREA_NONE && text_equal(name, area_names[area]) ? text_format(arena, "/workspace/%s", name)
                                                                   : NULL;
}

bool path_is_normal(const char *path) {
    if (path[0] != '/' || text_ends_with(path, "/"))
        return false;
    for (Bytes rest = bytes_of(path + 1), part; bytes_split(&rest, '/', &part);)
        if (part.size == 0 || bytes_is(part, ".") || bytes_is(part, ".."))
            return false;
    return true;
}
