#include "runner/outputs.h"

#include "lib/base/file.h"
#include "lib/base/map.h"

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

Result outputs_version(HeldRun *run, int64_t *version) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    TRY(run_call(run, arena, (RemoteCall){"GET", ""}, &state));
    *version = json_int_or(json_find(state, "/workspace/version"), -1);
    return *version < 0 ? fail(REASON_INVALID_REPLY, "the gateway gave the workspace no version") : ok();
}

Result outputs_list(HeldRun *run, Arena *arena, int64_t version, Outputs *outputs) {
    *outputs = (Outputs){0};
    const char *path =
        text_format(arena, "/files?prefix=output%%2F&limit=1000&entries=all&version=%" PRId64, version);
    return run_each(run, path, "files", row_add, &(Listing){arena, outputs});
}

Result outputs_changed(HeldRun *run, Arena *arena, int64_t since, int64_t *version, Outputs *outputs) {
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

Result output_find(HeldRun *run, Arena *arena, const char *written, Output *output) {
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

Result output_fetch(HeldRun *run, const Output *output, int fd) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = text_format(arena, AREA "%s", output->path);
    Transfer download = {fd, 0, hasher_new()};
    RemoteCall call = {"GET", path_with_query(arena, "/files/content", "path", path), .download = &download};
    TRY(in_context(run_call(run, arena, call, NULL), "cannot download %s", path));
    if (!hash_equal(hasher_finish(&download.hasher), output->version.hash))
        return fail(REASON_HASH_MISMATCH, "%s changed while it was downloaded", path);
    return ok();
}

enum { REQUESTS_AT_ONCE = 8, BATCHED_FILE_MAX = 32 * KIB, BATCH_BYTES = MIB, BATCH_FILES = 500 };

/* The files of one request, by index. */
typedef struct {
    LIST(size_t) members;
    int64_t bytes;
} FetchBatch;

typedef struct {
    HeldRun *run;
    Outputs outputs;
    OutputStep *step;
    void *context;
    LIST(FetchBatch *) batches;
} Fetching;

Result output_write(const OutputContent *content, int fd) {
    return content->bytes.data
               ? in_context(fd_write_all(fd, content->bytes), "output/%s", content->output->path)
               : output_fetch(content->run, content->output, fd);
}

/* The gateway leaves out a file that it has something to say about, which is then downloaded alone. */
static Result batch_read(const Fetching *fetching, const FetchBatch *batch, Arena *arena, Map *contents) {
    Json *body = json_new_object(arena), *paths = json_set_array(body, "paths"), *reply = NULL;
    for (size_t i = 0; i < batch->members.count; i++) {
        const Output *output = &fetching->outputs.items[batch->members.items[i]];
        json_append(paths, json_new_text(arena, text_format(arena, "output/%s", output->path)));
    }
    Result read = run_call(fetching->run, arena,
                           (RemoteCall){"POST", "/files/content", json_compact(arena, body)}, &reply);
    if (read.reason == REASON_TOO_LARGE) /* for a gateway with low limits, each goes alone */
        return ok();
    TRY(in_context(read, "cannot download the files"));
    const Json *files = json_get(reply, "files");
    for (size_t i = 0; i < json_count(files); i++) {
        const Json *file = json_at(files, i);
        Bytes path = json_bytes(json_get(file, "path")),
              encoded = json_bytes(json_get(file, "contentBase64"));
        Bytes *content = NEW(arena, Bytes);
        if (!path.data || !encoded.data || !base64_decode(arena, encoded, content))
            return fail(REASON_INVALID_REPLY, "the gateway sent a file without its path or content");
        map_put(contents, path, content);
    }
    return ok();
}

static Result batch_fetch(void *context, size_t number) {
    const Fetching *fetching = context;
    const FetchBatch *batch = fetching->batches.items[number];
    AUTO_ARENA Arena *arena = arena_new();
    Map *contents = map_new_in(arena);
    if (batch->members.count > 1)
        TRY(batch_read(fetching, batch, arena, contents));
    for (size_t i = 0; i < batch->members.count; i++) {
        size_t index = batch->members.items[i];
        OutputContent content = {.run = fetching->run, .output = &fetching->outputs.items[index]};
        const Bytes *batched =
            map_get(contents, bytes_of(text_format(arena, "output/%s", content.output->path)));
        if (batched && hash_equal(hash_of(*batched), content.output->version.hash))
            content.bytes = *batched;
        TRY(fetching->step(fetching->context, index, &content));
    }
    return ok();
}

Result outputs_fetch_each(HeldRun *run, Outputs outputs, OutputStep *step, void *context) {
    AUTO_ARENA Arena *arena = arena_new();
    Fetching fetching = {run, outputs, step, context};
    FetchBatch *filling = NULL;
    for (size_t i = 0; i < outputs.count; i++) {
        const FileVersion *version = &outputs.items[i].version;
        if (!version_is(version, ENTRY_FILE))
            continue;
        bool small = version->size <= BATCHED_FILE_MAX;
        FetchBatch *batch = small ? filling : NULL;
        if (!batch || batch->members.count == BATCH_FILES || batch->bytes >= BATCH_BYTES) {
            batch = NEW(arena, FetchBatch);
            PUSH(arena, &fetching.batches, batch);
        }
        PUSH(arena, &batch->members, i);
        batch->bytes += version->size;
        filling = small ? batch : filling;
    }
    return task_for_each(run->runner->loop, fetching.batches.count, REQUESTS_AT_ONCE, batch_fetch, &fetching);
}
