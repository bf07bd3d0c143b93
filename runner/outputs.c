#include "runner/outputs.h"

#include "runner/crew.h"
#include "runner/draft.h"
#include "runner/streams.h"
#include "wire/workspace.h"

#include <string.h>

#define AREA "output/"

typedef struct {
    Arena *arena;
    OutputFiles *outputs;
} Listing;

/* These names become files on the person's machine, so the gateway's word for them is not enough. */
static Result row_add(const Json *row, void *context) {
    Listing *listing = context;
    const char *written = json_get_text(row, "path");
    const char *kind = json_get_text(row, "kind"), *path = NULL;
    if (text_equal(kind, "link"))
        return ok();
    bool is_folder = written && text_equal(kind, "folder");
    OutputFile output = {.hash = hash_of(BYTES("")),
                         .size = json_int_or(json_get(row, "size"), 0),
                         .executable = json_truth(json_get(row, "executable"))};
    if (!written || failed(workspace_file_path(listing->arena, written, &path)) ||
        !text_starts_with(path, AREA) ||
        !(is_folder || hash_parse(json_get_text(row, "contentHash"), &output.hash)))
        return fail(REASON_INVALID_REPLY, "the gateway listed something that is no file under " AREA);
    path += strlen(AREA);
    output.path =
        is_folder ? path_join(listing->arena, path, WORKSPACE_FOLDER_MARK) : text_copy(listing->arena, path);
    PUSH(listing->arena, listing->outputs, output);
    return ok();
}

Result outputs_list(Run *run, Arena *arena, OutputFiles *outputs) {
    *outputs = (OutputFiles){0};
    return run_each(run, "/files?prefix=output%2F&entries=all&limit=1000", "files", row_add,
                    &(Listing){arena, outputs});
}

Result output_find(Run *run, Arena *arena, const char *written, OutputFile *output) {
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
    OutputFiles found = {0};
    TRY(row_add(json_find(page, "/files/0"), &(Listing){arena, &found}));
    if (found.count == 0)
        return fail(REASON_NOT_FOUND, "there is no file %s", path);
    *output = found.items[0];
    return ok();
}

Result output_fetch(Run *run, const OutputFile *output, int fd) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = text_format(arena, AREA "%s", output->path);
    Transfer download = {fd, 0, hasher_new()};
    RemoteCall call = {"GET", path_with_query(arena, "/files/content", "path", path), .download = &download};
    TRY(in_context(run_call(run, arena, call, NULL), "cannot download %s", path));
    if (!hash_equal(hasher_finish(&download.hasher), output->hash))
        return fail(REASON_HASH_MISMATCH, "%s changed while it was downloaded", path);
    return ok();
}

typedef struct {
    Run *run;
    int folder;
    OutputFiles outputs;
    size_t withheld;
} Download;

static Result download_one(void *context, size_t index) {
    Download *download = context;
    const OutputFile *output = &download->outputs.items[index];
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_DRAFT Draft draft = DRAFT_NONE;
    if (workspace_is_folder_mark(output->path))
        return parent_open(download->folder, output->path, true, &draft.parent);
    TRY(draft_open(arena, download->folder, output->path, output->executable ? 0777 : 0666, &draft));
    Result fetched = output_fetch(download->run, output, draft.fd);
    if (fetched.reason == REASON_POLICY_DENIED) {
        notice("%s", fetched.message);
        download->withheld++;
        return ok();
    }
    TRY(fetched);
    return draft_place(&draft, true);
}

Result outputs_download(Run *run, int folder) {
    AUTO_ARENA Arena *arena = arena_new();
    Download download = {run, folder};
    TRY(outputs_list(run, arena, &download.outputs));
    TRY(crew_run(run->runner->loop, download.outputs.count, download_one, &download));
    if (download.withheld > 0)
        return fail(REASON_POLICY_DENIED, "the policy withholds %zu of the files; the rest were saved",
                    download.withheld);
    return ok();
}
