#include "runner/outputs.h"

#include <inttypes.h>
#include <string.h>

#define AREA "output/"

typedef struct {
    Arena *arena;
    Outputs *outputs;
} Listing;

/* These names become files on the person's machine, so the gateway's word for them is not enough. */
static Result row_add(const Json *row, void *context) {
    Listing *listing = context;
    const char *written = json_get_text(row, "path");
    const char *path = NULL;
    Output output = {.sensitive = text_equal(json_get_text(row, "redactionLevel"), "sensitive")};
    if (!written || failed(workspace_file_path(listing->arena, written, &path)) ||
        !text_starts_with(path, AREA) || failed(version_decode(listing->arena, row, &output.version)))
        return fail(REASON_INVALID_REPLY, "the gateway listed something that is no file under " AREA);
    output.path = text_copy(listing->arena, path + strlen(AREA));
    output.version.target = text_copy(listing->arena, output.version.target);
    PUSH(listing->arena, listing->outputs, output);
    return ok();
}

Result outputs_version(Run *run, int64_t *version) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    TRY(run_call(run, arena, (RemoteCall){"GET", ""}, &state));
    *version = json_int_or(json_find(state, "/workspace/version"), -1);
    return *version < 0 ? fail(REASON_INVALID_REPLY, "the gateway gave the workspace no version") : ok();
}

Result outputs_list(Run *run, Arena *arena, int64_t version, Outputs *outputs) {
    *outputs = (Outputs){0};
    const char *path =
        text_format(arena, "/files?prefix=output%%2F&limit=1000&entries=all&version=%" PRId64, version);
    return run_each(run, path, "files", row_add, &(Listing){arena, outputs});
}

Result outputs_changed(Run *run, Arena *arena, int64_t since, int64_t *version, Outputs *outputs) {
    *outputs = (Outputs){0};
    Json *reply = NULL;
    TRY(run_call(run, arena, (RemoteCall){"GET", text_format(arena, "/files/changes?since=%" PRId64, since)},
                 &reply));
    *version = json_int_or(json_get(reply, "version"), 0);
    if (!json_truth(json_get(reply, "complete")))
        return fail_plainly(REASON_TOO_LARGE);
    const Json *files = json_get(reply, "files"), *removed = json_get(reply, "removed");
    for (size_t i = 0; i < json_count(files); i++) {
        const char *path = json_get_text(json_at(files, i), "path");
        if (!path || text_starts_with(path, AREA))
            TRY(row_add(json_at(files, i), &(Listing){arena, outputs}));
    }
    for (size_t i = 0; i < json_count(removed); i++) {
        const char *path = json_text(json_at(removed, i));
        if (path && text_starts_with(path, AREA))
            PUSH(arena, outputs, (Output){path + strlen(AREA)});
    }
    return ok();
}

Result output_find(Run *run, Arena *arena, const char *written, Output *output) {
    const char *path = NULL;
    TRY(workspace_file_path(arena, written, &path));
    if (!text_starts_with(path, AREA))
        return fail(REASON_PATH_OUTSIDE_WORKSPACE, "%s is not under " AREA "; read it with artifact_read",
                    path);
    Json *page = NULL;
    TRY(run_call(run, arena, (RemoteCall){"GET", path_with_query(arena, "/files?limit=1", "prefix", path)},
                 &page));
    if (!text_equal(json_find_text(page, "/files/0/path"), path))
        return fail(REASON_NOT_FOUND, "there is no file %s", path);
    Outputs found = {0};
    TRY(row_add(json_find(page, "/files/0"), &(Listing){arena, &found}));
    if (found.count == 0)
        return fail(REASON_NOT_FOUND, "there is no file %s", path);
    *output = found.items[0];
    return ok();
}

Result output_fetch(Run *run, const Output *output, int fd) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = text_format(arena, AREA "%s", output->path);
    Transfer download = {fd, 0, hasher_new()};
    RemoteCall call = {"GET", path_with_query(arena, "/files/content", "path", path), .download = &download};
    TRY(in_context(run_call(run, arena, call, NULL), "cannot download %s", path));
    if (!hash_equal(hasher_finish(&download.hasher), output->version.hash))
        return fail(REASON_HASH_MISMATCH, "%s changed while it was downloaded", path);
    return ok();
}
