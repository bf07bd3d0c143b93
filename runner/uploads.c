#include "runner/uploads.h"

#include "lib/base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>

/* For larger files, base64 costs more than a request each. */
enum { REQUESTS_AT_ONCE = 8, BATCHED_FILE_MAX = 32 * KIB, BATCH_BYTES = 2 * MIB, BATCH_ENTRIES = 1000 };

typedef enum {
    UPLOAD_REMOVALS,
    UPLOAD_FOLDERS_AND_LINKS,
    UPLOAD_SMALL_FILES,
    UPLOAD_LARGE_FILES
} UploadPhase;

typedef struct {
    HeldRun *run;
    int64_t base;
    UploadEnded *ended;
    void *context;
    LIST(Uploads) batches;
} UploadSet;

bool failure_concerns_one_file(Result failure) {
    static const Reason reasons[] = {
        REASON_PATH_NOT_WRITABLE, REASON_TOO_LARGE,          REASON_CONFLICT,
        REASON_NOT_FOUND,         REASON_INTERNAL,           REASON_INVALID_REQUEST,
        REASON_QUOTA_EXCEEDED,    REASON_WORKSPACE_CONFLICT, REASON_POLICY_DENIED};
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (failure.reason == reasons[i])
            return true;
    return false;
}

static UploadPhase phase_of(const UploadEntry *upload) {
    if (!version_is(&upload->version, ENTRY_FILE))
        return upload->version.present ? UPLOAD_FOLDERS_AND_LINKS : UPLOAD_REMOVALS;
    /* What was named on the command line and has no size may be a pipe. */
    return upload->version.size <= BATCHED_FILE_MAX && (upload->version.size > 0 || !upload->named)
               ? UPLOAD_SMALL_FILES
               : UPLOAD_LARGE_FILES;
}

static int by_phase(const void *left, const void *right) {
    const UploadEntry *one = left, *other = right;
    if (phase_of(one) != phase_of(other))
        return phase_of(one) < phase_of(other) ? -1 : 1;
    if (one->sensitive != other->sensitive)
        return one->sensitive - other->sensitive;
    return one->version.present ? strcmp(one->path, other->path) : strcmp(other->path, one->path);
}

static Result source_open(UploadEntry *upload, int *fd) {
    *fd = upload->folder == AT_FDCWD
              ? open(upload->source, O_RDONLY | O_CLOEXEC | (upload->named ? 0 : O_NOFOLLOW | O_NONBLOCK))
              : open_beneath(upload->folder, upload->source, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
    struct stat status;
    if (*fd < 0 || fstat(*fd, &status) < 0)
        return fail_errno("cannot read %s", upload->source);
    if (S_ISREG(status.st_mode))
        upload->version = version_of_status(&status);
    return S_ISREG(status.st_mode) || upload->named
               ? ok()
               : fail(REASON_NOT_FOUND, "%s is no longer a file", upload->source);
}

static Result send_stream(const UploadSet *set, UploadEntry *upload) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int fd = -1;
    TRY(source_open(upload, &fd));
    const char *path = path_with_query(arena, "/files", "path", upload->path);
    path = path_with_query(arena, path, "mode", text_format(arena, "%" PRId64, upload->version.mode));
    path = path_with_query(arena, path, "modifiedAt", time_ns_text(upload->version.modified_ns).text);
    path = path_with_query(arena, path, "redactionLevel", upload->sensitive ? "sensitive" : NULL);
    if (set->base != UPLOAD_ANYWAY)
        path = path_with_query(arena, path, "baseVersion", text_format(arena, "%" PRId64, set->base));
    upload->transfer = (Transfer){fd};
    Json *artifact = NULL;
    TRY(run_call(set->run, arena, (RemoteCall){"PUT", path, .upload = &upload->transfer}, &artifact));
    upload->version.size = upload->transfer.done;
    return hash_parse(json_get_text(artifact, "contentHash"), &upload->version.hash)
               ? ok()
               : fail(REASON_INVALID_REPLY, "the gateway gave no hash for it");
}

static Result describe(UploadEntry *upload, Json *entry) {
    FileVersion *version = &upload->version;
    json_set_text(entry, "path", upload->path);
    if (!version->present) {
        json_set_bool(entry, "deleted", true);
        return ok();
    }
    if (version->kind == ENTRY_FILE) {
        AUTO_ARENA Arena *arena = arena_new();
        AUTO_CLOSE int fd = -1;
        Bytes content;
        TRY(source_open(upload, &fd));
        TRY(in_context(fd_read_all(arena, fd, BATCHED_FILE_MAX, &content), "%s", upload->source));
        version->hash = hash_of(content);
        version->size = (int64_t)content.size;
        json_set_text(entry, "contentBase64", base64_encode(entry->arena, content));
    }
    json_set_text(entry, "kind", entry_kind_names[version->kind]);
    json_set_text(entry, "target", version->target);
    if (version->kind != ENTRY_LINK)
        json_set_int(entry, "mode", version->mode);
    json_set_time_ns(entry, "modifiedAt", version->modified_ns);
    return ok();
}

static Result send_together(const UploadSet *set, Uploads batch) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *body = json_new_object(arena), *files = json_set_array(body, "files");
    json_set_text(body, "redactionLevel", batch.items[0].sensitive ? "sensitive" : NULL);
    if (set->base != UPLOAD_ANYWAY)
        json_set_int(body, "baseVersion", set->base);
    for (size_t i = 0; i < batch.count; i++)
        TRY(describe(&batch.items[i], json_append_object(files)));
    TRY(run_call(set->run, arena, (RemoteCall){"POST", "/files", json_compact(arena, body)}, NULL));
    for (size_t i = 0; i < batch.count; i++)
        batch.items[i].transfer.done = batch.items[i].version.size;
    return ok();
}

/* A batch fails if a file has grown or gone, or the gateway's limits are low. It is halved until each entry
 * passes or is named. */
static Result batch_send(const UploadSet *set, Uploads batch) {
    Result sent = batch.count == 1 && version_is(&batch.items[0].version, ENTRY_FILE)
                      ? send_stream(set, batch.items)
                      : send_together(set, batch);
    if (batch.count > 1 && failure_concerns_one_file(sent)) {
        TRY(batch_send(set, (Uploads){batch.items, batch.count / 2}));
        return batch_send(set, (Uploads){batch.items + batch.count / 2, batch.count - batch.count / 2});
    }
    for (size_t i = 0; i < batch.count; i++)
        TRY(set->ended(set->context, &batch.items[i], sent));
    return ok();
}

static Result batch_send_at(void *context, size_t index) {
    const UploadSet *set = context;
    return batch_send(set, set->batches.items[index]);
}

static Uploads batch_starting(UploadEntry *first, const UploadEntry *end) {
    Uploads batch = {first, 1};
    int64_t bytes = first->version.size;
    for (UploadEntry *next = first + 1;
         next < end && phase_of(first) != UPLOAD_LARGE_FILES && phase_of(next) == phase_of(first) &&
         next->sensitive == first->sensitive && batch.count < BATCH_ENTRIES && bytes < BATCH_BYTES;
         next++) {
        bytes += next->version.size;
        batch.count++;
    }
    return batch;
}

Result uploads_send(HeldRun *run, Uploads uploads, int64_t base, UploadEnded *ended, void *context) {
    AUTO_ARENA Arena *arena = arena_new();
    UploadSet set = {run, base, ended, context};
    if (uploads.count > 1)
        qsort(uploads.items, uploads.count, sizeof *uploads.items, by_phase);
    for (size_t done = 0; done < uploads.count;) {
        Uploads batch = batch_starting(uploads.items + done, uploads.items + uploads.count);
        done += batch.count;
        if (phase_of(batch.items) < UPLOAD_SMALL_FILES)
            TRY(batch_send(&set, batch));
        else
            PUSH(arena, &set.batches, batch);
    }
    return task_for_each(run->runner->loop, set.batches.count, REQUESTS_AT_ONCE, batch_send_at, &set);
}
