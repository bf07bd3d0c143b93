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

typedef struct {
    Run *run;
    Inputs inputs;
    Transfer *transfers;
    size_t files_done;
    Watch *ticker;
    bool progress_shown;
} Upload;

static Result upload_one(void *context, size_t index) {
    Upload *upload = context;
    const Input *input = &upload->inputs.items[index];
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int fd = open(input->source, O_RDONLY | O_CLOEXEC | (input->named ? 0 : O_NOFOLLOW));
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno("cannot read %s", input->source);
    const char *path = path_with_query(arena, "/files", "path", input->path);
    path = path_with_query(arena, path, "executable",
                           S_ISREG(status.st_mode) && status.st_mode & S_IXUSR ? "true" : NULL);
    path = path_with_query(arena, path, "redactionLevel", input->sensitive ? "sensitive" : NULL);
    upload->transfers[index].fd = fd;
    RemoteCall call = {"PUT", path, .upload = &upload->transfers[index]};
    TRY(in_context(run_call(upload->run, arena, call, NULL), "cannot upload %s", input->source));
    upload->files_done++;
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
    Upload upload = {run, inputs, NEW_ARRAY(arena, Transfer, inputs.count)};
    upload.ticker = watch_timer(run->runner->loop, progress_show, &upload);
    watch_timer_set(upload.ticker, isatty(STDERR_FILENO) ? PROGRESS_EVERY_MS : FOREVER);
    Result uploaded = crew_run(run->runner->loop, inputs.count, upload_one, &upload);
    watch_free(upload.ticker);
    if (upload.progress_shown)
        fputs("\r\033[K", stderr);
    return uploaded;
}
