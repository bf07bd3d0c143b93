#include "runner/workdir/history.h"

#include "lib/base/buffer.h"
#include "runner/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { SESSIONS_KEPT = 20, FOLDER_HASH_DIGITS = 24, LOCK_RETRY_MS = 5 };

Result history_open(Arena *arena, const char *base, const char *folder, History *history) {
    *history = (History){arena, open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), folder};
    char real[PATH_MAX];
    fd_tie(arena, history->root);
    if (history->root < 0 || !realpath(folder, real))
        return fail_errno("cannot open the folder %s", folder);
    if (!base && !getenv("HOME"))
        return fail(REASON_USAGE, "there is no home folder to keep the undo history in; pass --history-dir");
    history->real = text_copy(arena, real);
    history->base = base ? base : path_join(arena, getenv("HOME"), ".local/state/capgate/workdirs");
    const char *name = text_format(arena, "%.*s", FOLDER_HASH_DIGITS, hash_hex(hash_of(bytes_of(real))).text);
    history->store = path_join(arena, history->base, name);
    history->session = path_join(arena, history->store, new_id(arena, "session"));
    history->drafts =
        text_format(arena, DRAFT_PREFIX "-%.8s-", hash_hex(hash_of(bytes_of(history->store))).text);
    return ok();
}

static Result sessions_list(const History *history, Arena *arena, Texts *sessions) {
    Texts names = {0};
    *sessions = (Texts){0};
    if (file_exists(history->store))
        TRY(directory_list_at(arena, AT_FDCWD, history->store, &names));
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], "session_"))
            PUSH(arena, sessions, path_join(arena, history->store, names.items[i]));
    return ok();
}

Result history_prune(const History *history) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts sessions;
    TRY(sessions_list(history, arena, &sessions));
    for (size_t i = 0; i + SESSIONS_KEPT < sessions.count; i++)
        TRY(tree_remove_at(AT_FDCWD, sessions.items[i]));
    return ok();
}

Result history_lock(const History *history, Loop *loop, const bool *cancelled, int *lock) {
    AUTO_ARENA Arena *arena = arena_new();
    if (!file_exists(history->store))
        TRY(directory_make(history->store, 0700));
    *lock = open(path_join(arena, history->store, "lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    while (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) < 0) {
        if (*lock < 0 || errno != EWOULDBLOCK)
            return fail_errno("cannot lock %s", history->store);
        if (*cancelled || !task_sleep(loop, LOCK_RETRY_MS))
            return fail_plainly(REASON_CANCELLED);
    }
    return ok();
}

Result history_check_folder(const History *history) {
    struct stat opened, named;
    if (fstat(history->root, &opened) == 0 && stat(history->real, &named) == 0 &&
        opened.st_dev == named.st_dev && opened.st_ino == named.st_ino &&
        (history->folder[0] != '/' || (stat(history->folder, &named) == 0 && opened.st_ino == named.st_ino)))
        return ok();
    return fail(
        REASON_CONFLICT,
        "the shared folder %s has been moved, removed or replaced since this server started, so nothing "
        "is read from it or written to it; ask the person to restart the server",
        history->folder);
}

/* A step is named by an id, which sorts by age. Version 1.0 numbered them within each session. */
static const char *step_age(const char *step) {
    const char *name = path_base(step);
    return text_starts_with(name, "step_") ? name
                                           : (const char *)memrchr(step, '/', (size_t)(name - 1 - step)) + 1;
}

static int older_first(const void *left, const void *right) {
    return strcmp(step_age(*(const char *const *)left), step_age(*(const char *const *)right));
}

Result history_steps(const History *history, Texts *steps) {
    Arena *arena = history->arena;
    Texts sessions;
    *steps = (Texts){0};
    TRY(sessions_list(history, arena, &sessions));
    for (size_t i = 0; i < sessions.count; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Texts names;
        TRY(directory_list_at(scratch, AT_FDCWD, sessions.items[i], &names));
        for (size_t k = 0; k < names.count; k++)
            if (text_ends_with(names.items[k], ".jsonl"))
                PUSH(arena, steps, path_join(arena, sessions.items[i], names.items[k]));
    }
    if (steps->count > 1)
        qsort(steps->items, steps->count, sizeof *steps->items, older_first);
    return ok();
}

/* Version 1.0 recorded only a file's hash and mode. */
static Result side_decode(Arena *arena, const Json *line, const char *name, const char *mode,
                          FileVersion *version) {
    *version = (FileVersion){.present = true, .mode = json_int_or(json_get(line, mode), 0)};
    if (hash_parse(json_get_text(line, name), &version->hash))
        return ok();
    return version_decode(arena, json_get(line, name), version);
}

/* One change a line. A journal opens with a line that names its step. */
static Result changes_read(Arena *arena, const char *path, const char **step, FileChanges *changes) {
    Bytes text;
    TRY(file_read(arena, path, GIB, &text));
    for (Bytes written; bytes_split(&text, '\n', &written);) {
        Json *line = NULL;
        if (written.size == 0)
            continue;
        TRY(in_context(json_parse(arena, written, &line), "%s", path));
        FileChange change = {json_get_text(line, "path"), .draft = json_get_text(line, "draft"),
                             .beside = json_truth(json_get(line, "beside"))};
        if (!change.path) {
            *step = json_get_text(line, "step");
            continue;
        }
        TRY(in_context(side_decode(arena, line, "before", "modeBefore", &change.before), "%s", path));
        TRY(in_context(side_decode(arena, line, "after", "modeAfter", &change.after), "%s", path));
        PUSH(arena, changes, change);
    }
    return ok();
}

static Result changes_write(const char *path, const char *step, FileChanges changes) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    if (step) {
        buffer_append_text(&text, "{\"step\":");
        buffer_append_quoted(&text, bytes_of(step));
        buffer_append_text(&text, "}\n");
    }
    for (size_t i = 0; i < changes.count; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        const FileChange *change = &changes.items[i];
        Json *line = JSON_OF(arena, {"path", change->path});
        json_set(line, "before", version_encode(arena, &change->before));
        json_set(line, "after", version_encode(arena, &change->after));
        json_set_text(line, "draft", change->draft);
        if (change->beside)
            json_set_bool(line, "beside", true);
        buffer_append(&text, json_line(arena, line));
    }
    return file_replace(path, buffer_bytes(&text), 0600);
}

Result history_read(Arena *arena, const char *step, FileChanges *changes) {
    return changes_read(arena, step, &(const char *){NULL}, changes);
}

Result history_finder(const History *history, Arena *arena, ContentFinder *finder) {
    *finder = (ContentFinder){arena, .root = history->root, .found = map_new_in(arena)};
    Texts steps;
    TRY(sessions_list(history, arena, &finder->sessions));
    TRY(history_steps(history, &steps));
    for (size_t i = 0; i < steps.count; i++) {
        AUTO_ARENA Arena *scratch = arena_new();
        FileChanges changes = {0};
        TRY(history_read(scratch, steps.items[i], &changes));
        for (const FileChange *change = changes.items; change < changes.items + changes.count; change++)
            if (change->after.size > CONTENT_LARGE && !texts_contain(finder->large_files, change->path))
                PUSH(arena, &finder->large_files, text_copy(arena, change->path));
    }
    return ok();
}

Result journal_write(const History *history, const char *step, FileChanges changes) {
    AUTO_ARENA Arena *arena = arena_new();
    return changes_write(path_join(arena, history->store, "journal"), step, changes);
}

Result journal_read(const History *history, Arena *arena, const char **step, FileChanges *changes) {
    return changes_read(arena, path_join(arena, history->store, "journal"), step, changes);
}

/* On a full disk the journal itself becomes the step. Undo passes over a change that was never made. */
Result journal_close(const History *history, const char *step, FileChanges applied) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *journal = path_join(arena, history->store, "journal");
    const char *kept = step && applied.count > 0 ? path_join(arena, history->store, step) : NULL;
    if (kept && failed(changes_write(kept, NULL, applied)) && rename(journal, kept) == 0)
        return ok();
    return unlink(journal) < 0 ? fail_errno("%s", journal) : ok();
}
