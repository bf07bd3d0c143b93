#include "runner/inputs.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "runner/crew.h"
#include "runner/streams.h"
#include "wire/workspace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROGRESS_EVERY_MS = 500 };
/* Small files travel many to a request. For larger ones, base64 costs more than a request each. */
enum { BATCHED_FILE_MAX = 32 * KIB, BATCH_BYTES = 512 * KIB, BATCH_FILES = 200 };

typedef struct {
    Arena *arena;
    Inputs *inputs;
    Map *taken; /* workspace path to source */
    bool sensitive;
} Search;

static Result file_add(Search *search, Input input) {
    TRY(in_context(workspace_file_path(search->arena, input.path, &input.path), "%s", input.source));
    if (access(input.source, R_OK) < 0)
        return fail_errno("cannot read %s", input.source);
    const char *other = map_put(search->taken, bytes_of(input.path), (void *)input.source);
    if (text_equal(other, input.source) && !input.sensitive)
        return ok();
    if (other)
        return fail(REASON_USAGE, "%s and %s would both be %s; pass their folders instead", other,
                    input.source, input.path);
    if (search->inputs->count == WORKSPACE_FILES_MAX)
        return fail(REASON_TOO_LARGE, "--in names more than %d files, which no workspace holds",
                    WORKSPACE_FILES_MAX);
    PUSH(search->arena, search->inputs, input);
    return ok();
}

/* A workspace path's length bounds the depth. */
static Result source_add(Search *search, const char *source, const char *path, bool named) {
    struct stat status;
    if (fstatat(AT_FDCWD, source, &status, named ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("cannot read %s", source);
    if (S_ISREG(status.st_mode) || (named && !S_ISDIR(status.st_mode)))
        return file_add(search, (Input){source, path, S_ISREG(status.st_mode) ? status.st_size : 0,
                                        search->sensitive, named});
    if (!S_ISDIR(status.st_mode)) {
        notice("leaving out %s, which is %s", source,
               S_ISLNK(status.st_mode) ? "a link" : "not a plain file");
        return ok();
    }
    if (strlen(path) > WORKSPACE_PATH_MAX)
        return fail(REASON_TOO_LARGE, "a path may have %d bytes: %s", WORKSPACE_PATH_MAX, source);
    Texts names = {0};
    TRY(directory_list_at(search->arena, AT_FDCWD, path_join(search->arena, source, "."), &names));
    for (size_t i = 0; i < names.count; i++)
        TRY(source_add(search, path_join(search->arena, source, names.items[i]),
                       path_join(search->arena, path, names.items[i]), false));
    return ok();
}

static Result sources_add(Search *search, Texts sources) {
    for (size_t i = 0; i < sources.count; i++) {
        char *source = text_copy(search->arena, sources.items[i]);
        for (size_t size = strlen(source); size > 1 && source[size - 1] == '/'; size--)
            source[size - 1] = '\0';
        const char *name = path_base(source);
        bool contents = !*name || text_equal(name, ".") || text_equal(name, "..") || text_equal(name, "/");
        TRY(source_add(search, source, contents ? "input" : path_join(search->arena, "input", name), true));
    }
    return ok();
}

Result inputs_find(Arena *arena, Texts plain, Texts sensitive, Inputs *inputs) {
    *inputs = (Inputs){0};
    Search search = {arena, inputs, map_new_in(arena)};
    TRY(sources_add(&search, plain));
    search.sensitive = true;
    return sources_add(&search, sensitive);
}

/* The inputs of one request, by index. */
typedef struct {
    LIST(size_t) members;
    int64_t bytes;
} Batch;

typedef struct {
    Run *run;
    Inputs inputs;
    LIST(Batch *) batches;
    Transfer *transfers;
    size_t files_done;
    Watch *ticker;
    bool progress_shown;
} Upload;

static void plan_batches(Arena *arena, Upload *upload) {
    Batch *filling[2] = {0}; /* by redaction level */
    for (size_t i = 0; i < upload->inputs.count; i++) {
        const Input *input = &upload->inputs.items[i];
        /* What was named on the command line and has no size may be a pipe. */
        bool small = input->size <= BATCHED_FILE_MAX && (input->size > 0 || !input->named);
        Batch *batch = small ? filling[input->sensitive] : NULL;
        if (!batch || batch->members.count == BATCH_FILES || batch->bytes >= BATCH_BYTES) {
            batch = NEW(arena, Batch);
            PUSH(arena, &upload->batches, batch);
        }
        PUSH(arena, &batch->members, i);
        batch->bytes += input->size;
        if (small)
            filling[input->sensitive] = batch;
    }
}

static Result input_open(const Input *input, int *fd, bool *executable) {
    *fd = open(input->source, O_RDONLY | O_CLOEXEC | (input->named ? 0 : O_NOFOLLOW));
    struct stat status;
    if (*fd < 0 || fstat(*fd, &status) < 0)
        return fail_errno("cannot read %s", input->source);
    *executable = S_ISREG(status.st_mode) && status.st_mode & S_IXUSR;
    return ok();
}

static Result upload_alone(Upload *upload, size_t index) {
    const Input *input = &upload->inputs.items[index];
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int fd = -1;
    bool executable = false;
    TRY(input_open(input, &fd, &executable));
    const char *path = path_with_query(arena, "/files", "path", input->path);
    path = path_with_query(arena, path, "executable", executable ? "true" : NULL);
    path = path_with_query(arena, path, "redactionLevel", input->sensitive ? "sensitive" : NULL);
    upload->transfers[index].fd = fd;
    RemoteCall call = {"PUT", path, .upload = &upload->transfers[index]};
    TRY(in_context(run_call(upload->run, arena, call, NULL), "cannot upload %s", input->source));
    upload->files_done++;
    return ok();
}

static Result describe_whole(const Input *input, Json *file) {
    AUTO_CLOSE int fd = -1;
    bool executable = false;
    Bytes content;
    TRY(input_open(input, &fd, &executable));
    TRY(in_context(fd_read_all(file->arena, fd, BATCHED_FILE_MAX, &content), "%s", input->source));
    json_set_text(file, "path", input->path);
    json_set_text(file, "contentBase64", base64_encode(file->arena, content));
    json_set_bool(file, "executable", executable);
    return ok();
}

static Result upload_together(Upload *upload, const Batch *batch) {
    AUTO_ARENA Arena *arena = arena_new();
    const Input *inputs = upload->inputs.items;
    const size_t *members = batch->members.items;
    Json *body = json_new_object(arena), *files = json_set_array(body, "files");
    json_set_text(body, "redactionLevel", inputs[members[0]].sensitive ? "sensitive" : NULL);
    for (size_t i = 0; i < batch->members.count; i++)
        TRY(describe_whole(&inputs[members[i]], json_append_object(files)));
    TRY(in_context(
        run_call(upload->run, arena, (RemoteCall){"POST", "/files", json_compact(arena, body)}, NULL),
        "cannot upload the files"));
    for (size_t i = 0; i < batch->members.count; i++)
        upload->transfers[members[i]].done = inputs[members[i]].size;
    upload->files_done += batch->members.count;
    return ok();
}

/* A batch is too large if a file has grown or the gateway's limits are low. Alone, each passes or is named.
 */
static Result upload_batch(void *context, size_t index) {
    Upload *upload = context;
    const Batch *batch = upload->batches.items[index];
    if (batch->members.count > 1) {
        Result sent = upload_together(upload, batch);
        if (sent.reason != REASON_TOO_LARGE)
            return sent;
    }
    for (size_t i = 0; i < batch->members.count; i++)
        TRY(upload_alone(upload, batch->members.items[i]));
    return ok();
}

static void progress_show(void *context, int events) {
    (void)events;
    Upload *upload = context;
    int64_t done = 0;
    int64_t total = 0;
    for (size_t i = 0; i < upload->inputs.count; i++) {
        done += upload->transfers[i].done;
        total += upload->inputs.items[i].size;
    }
    fprintf(stderr, "\rUploading: %zu of %zu files, %" PRId64 " of %" PRId64 " MiB\033[K", upload->files_done,
            upload->inputs.count, done / MIB, (total > done ? total : done) / MIB);
    upload->progress_shown = true;
    watch_timer_set(upload->ticker, PROGRESS_EVERY_MS);
}

Result inputs_upload(Run *run, Inputs inputs) {
    TRY(size_check((int64_t)inputs.count, run->runner->limits.workspace_files_max, "input files",
                   "workspace-files-max"));
    AUTO_ARENA Arena *arena = arena_new();
    Upload upload = {run, inputs, .transfers = NEW_ARRAY(arena, Transfer, inputs.count)};
    plan_batches(arena, &upload);
    upload.ticker = watch_timer(run->runner->loop, progress_show, &upload);
    watch_timer_set(upload.ticker, isatty(STDERR_FILENO) ? PROGRESS_EVERY_MS : FOREVER);
    Result uploaded = crew_run(run->runner->loop, upload.batches.count, upload_batch, &upload);
    watch_free(upload.ticker);
    if (upload.progress_shown)
        fputs("\r\033[K", stderr);
    return uploaded;
}
