#include "runner/uploads.h"

#include "lib/base/clock.h"
#include "runner/streams.h"
#include "runner/workdir/filter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PROGRESS_EVERY_MS = 500 };

typedef struct {
    Arena *arena;
    Uploads *inputs;
    Map *taken; /* a copy of each input, by its path in the workspace */
    bool sensitive;
} Search;

static Result input_add(Search *search, UploadEntry input) {
    TRY(in_context(workspace_file_path(search->arena, input.path, &input.path), "%s", input.source));
    const UploadEntry *other = map_get(search->taken, bytes_of(input.path));
    if (other && ((text_equal(other->source, input.source) && !input.sensitive) ||
                  (version_is(&other->version, ENTRY_FOLDER) && version_is(&input.version, ENTRY_FOLDER))))
        return ok();
    if (other)
        return fail(REASON_USAGE, "%s and %s would both be %s; pass their folders instead", other->source,
                    input.source, input.path);
    if (search->inputs->count == WORKSPACE_FILES_MAX)
        return fail(REASON_TOO_LARGE, "--in names more than %d files, which no workspace holds",
                    WORKSPACE_FILES_MAX);
    UploadEntry *copy = NEW(search->arena, UploadEntry);
    *copy = input;
    map_put(search->taken, bytes_of(input.path), copy);
    PUSH(search->arena, search->inputs, input);
    return ok();
}

/* Sets `why` if what was found inside a folder is not to be uploaded. */
static Result found_check(Arena *arena, UploadEntry *input, const char **why) {
    const char *name = path_base(input->source);
    const Filter defaults = {0};
    if (!input->version.present) {
        *why = "is not a plain file";
    } else if (filter_judge(&defaults, name) == FILTER_SECRET) {
        *why = "is named like a secret; to upload it, name it with an --in of its own";
    } else if (input->version.kind == ENTRY_LINK) {
        if (failed(link_read(arena, AT_FDCWD, input->source, &input->version.target)))
            *why = "is a link whose target is not UTF-8";
    } else if (input->version.kind == ENTRY_FILE) {
        AUTO_CLOSE int fd = open(input->source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            return fail_errno("cannot read %s", input->source);
        if (filter_hides_content(&defaults, name, fd))
            *why = "holds a private key; to upload it, name it with an --in of its own";
    }
    return ok();
}

/* A workspace path's length bounds the depth. */
static Result source_add(Search *search, const char *source, const char *path, bool named) {
    struct stat status;
    if (fstatat(AT_FDCWD, source, &status, named ? 0 : AT_SYMLINK_NOFOLLOW) < 0 ||
        (named && access(source, R_OK) < 0))
        return fail_errno("cannot read %s", source);
    UploadEntry input = {path, version_of_status(&status), AT_FDCWD, source, named, search->sensitive};
    if (named && !input.version.present) /* a pipe or a device */
        input.version = (FileVersion){true, .mode = WORKSPACE_MODE_FILE, .modified_ns = wall_ns()};
    const char *why = NULL;
    if (!named)
        TRY(found_check(search->arena, &input, &why));
    if (why) {
        notice("leaving out %s, which %s", source, why);
        return ok();
    }
    if (strlen(path) > WORKSPACE_PATH_MAX && S_ISDIR(status.st_mode))
        return fail(REASON_TOO_LARGE, "a path may have %d bytes: %s", WORKSPACE_PATH_MAX, source);
    if (strchr(path, '/') || !S_ISDIR(status.st_mode)) /* an area has no entry */
        TRY(input_add(search, input));
    Texts names = {0};
    if (S_ISDIR(status.st_mode))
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

Result inputs_find(Arena *arena, Texts plain, Texts sensitive, Uploads *inputs) {
    *inputs = (Uploads){0};
    Search search = {arena, inputs, map_new_in(arena)};
    TRY(sources_add(&search, plain));
    search.sensitive = true;
    return sources_add(&search, sensitive);
}

Result inputs_find_in(Arena *arena, const char *folder, const char *path, bool sensitive, Uploads *inputs) {
    *inputs = (Uploads){0};
    TRY(workspace_folder_path(arena, path, &path));
    if (!*path)
        return fail(REASON_PATH_NOT_WRITABLE, "a folder goes to input/, output/ or state/, or beneath one");
    return source_add(&(Search){arena, inputs, map_new_in(arena), sensitive}, folder, path, true);
}

typedef struct {
    Uploads inputs;
    size_t done;
    Watch *ticker;
    bool shown;
} UploadProgress;

static Result input_ended(void *context, const UploadEntry *input, Result outcome) {
    ((UploadProgress *)context)->done++;
    return in_context(outcome, "cannot upload %s", input->source);
}

static void progress_show(void *context, int events) {
    (void)events;
    UploadProgress *progress = context;
    int64_t done = 0;
    int64_t total = 0;
    for (size_t i = 0; i < progress->inputs.count; i++) {
        done += progress->inputs.items[i].transfer.done;
        total += progress->inputs.items[i].version.size;
    }
    fprintf(stderr, "\rUploading: %zu of %zu files, %" PRId64 " of %" PRId64 " MiB\033[K", progress->done,
            progress->inputs.count, done / MIB, (total > done ? total : done) / MIB);
    progress->shown = true;
    watch_timer_set(progress->ticker, PROGRESS_EVERY_MS);
}

Result inputs_upload(HeldRun *run, Uploads inputs) {
    TRY(size_check((int64_t)inputs.count, run->runner->limits.workspace_files_max, "input files",
                   "workspace-files-max"));
    UploadProgress progress = {inputs};
    progress.ticker = watch_timer(run->runner->loop, progress_show, &progress);
    watch_timer_set(progress.ticker, isatty(STDERR_FILENO) ? PROGRESS_EVERY_MS : FOREVER);
    Result uploaded = uploads_send(run, inputs, UPLOAD_ANYWAY, input_ended, &progress);
    watch_free(progress.ticker);
    if (progress.shown)
        fputs("\r\033[K", stderr);
    return uploaded;
}
