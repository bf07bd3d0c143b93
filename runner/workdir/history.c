#include "runner/workdir/history.h"

#include "wire/shape.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STEP_SUFFIX ".jsonl"
enum { SESSIONS_KEPT = 20, FOLDER_HASH_DIGITS = 24, PIECE_SIZE = 64 * 1024 };

static const Field change_fields[] = {
    {TEXT_FIELD("path", Change, path), .required = true},
    {HASH_FIELD("before", Change, before)},
    {HASH_FIELD("after", Change, after)},
    {INT_FIELD("modeBefore", Change, mode_before)},
    {INT_FIELD("modeAfter", Change, mode_after)},
    {0},
};
static const Shape change_shape = {sizeof(Change), change_fields, .open = true};

Result content_hash(int fd, int copy, Hash *hash) {
    Hasher hasher = hasher_new();
    char piece[PIECE_SIZE];
    ssize_t got = 0;
    for (off_t offset = 0; (got = pread(fd, piece, sizeof piece, offset)) > 0; offset += got) {
        hasher_add(&hasher, (Bytes){piece, (size_t)got});
        if (copy >= 0)
            TRY(fd_write_all(copy, (Bytes){piece, (size_t)got}));
    }
    if (got < 0)
        return fail_errno("cannot read the file");
    *hash = hasher_finish(&hasher);
    return ok();
}

static Result sessions_find(Arena *arena, const char *base, const char *folder, History *history,
                            const char **shelf, Texts *sessions) {
    *history = (History){.arena = arena, .root = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    char real[PATH_MAX];
    fd_tie(arena, history->root);
    if (history->root < 0 || !realpath(folder, real))
        return fail_errno("cannot open the folder %s", folder);
    if (!base && !getenv("HOME"))
        return fail(REASON_USAGE, "there is no home folder to keep the undo history in; pass --history-dir");
    base = base ? base : path_join(arena, getenv("HOME"), ".local/state/capgate/workdirs");
    *shelf = text_format(arena, "%s/%.*s", base, FOLDER_HASH_DIGITS, hash_hex(hash_of(bytes_of(real))).text);
    return file_exists(*shelf) ? directory_list_at(arena, AT_FDCWD, *shelf, sessions) : ok();
}

Result history_begin(Arena *arena, const char *base, const char *folder, History *history) {
    const char *shelf = NULL;
    Texts sessions = {0};
    TRY(sessions_find(arena, base, folder, history, &shelf, &sessions));
    TRY(directory_make(shelf, 0700));
    for (size_t i = 0; i + SESSIONS_KEPT < sessions.count; i++)
        TRY(tree_remove_at(AT_FDCWD, path_join(arena, shelf, sessions.items[i])));
    history->session = path_join(arena, shelf, new_id(arena, "session"));
    return ok();
}

Result history_latest(Arena *arena, const char *base, const char *folder, History *history) {
    const char *shelf = NULL;
    Texts sessions = {0};
    TRY(sessions_find(arena, base, folder, history, &shelf, &sessions));
    for (size_t i = sessions.count; i-- > 0;) {
        history->session = path_join(arena, shelf, sessions.items[i]);
        Texts steps;
        TRY(history_steps(history, &steps));
        if (steps.count > 0)
            return ok();
    }
    history->session = NULL;
    return ok();
}

Result history_steps(const History *history, Texts *steps) {
    Texts names = {0};
    *steps = (Texts){0};
    if (history->session)
        TRY(directory_list_at(history->arena, AT_FDCWD, history->session, &names));
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], STEP_SUFFIX))
            PUSH(history->arena, steps, names.items[i]);
    return ok();
}

Result history_read(const History *history, const char *step, Changes *changes) {
    Arena *arena = history->arena;
    const char *path = path_join(arena, history->session, step);
    Bytes text;
    TRY(file_read(arena, path, GIB, &text));
    for (Bytes line; bytes_split(&text, '\n', &line);) {
        Change change;
        if (line.size == 0)
            continue;
        TRY(in_context(shape_parse(arena, &change_shape, line, &change), "%s", path));
        PUSH(arena, changes, change);
    }
    return ok();
}

Result history_forget(const History *history, const char *step) {
    const char *path = path_join(history->arena, history->session, step);
    return unlink(path) < 0 ? fail_errno("%s", path) : ok();
}

const char *history_content(const History *history, Arena *arena, Hash content) {
    return path_join(arena, history->session, hash_hex(content).text);
}

static Result content_keep(const History *history, int fd, Hash *hash) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(directory_make(history->session, 0700));
    AUTO_CLOSE int session = open(history->session, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_DRAFT Draft copy = DRAFT_NONE;
    TRY(draft_open(arena, session, "content", 0600, &copy));
    TRY(content_hash(fd, copy.fd, hash));
    copy.name = text_copy(arena, hash_hex(*hash).text);
    return draft_place(&copy, true);
}

static Result record(const History *history, const Change *change) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = text_format(arena, "%s/%08u" STEP_SUFFIX, history->session, history->step);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("%s", path);
    return fd_write_all(fd, json_line(arena, shape_encode(arena, &change_shape, change)));
}

/* The file that a change displaces. */
typedef struct {
    int parent;
    int fd;
    struct stat status;
} Present;

static void present_close(Present *present) {
    fd_close(&present->parent);
    fd_close(&present->fd);
}

static Result edited(const char *path) {
    return fail(REASON_CONFLICT, "%s has been changed in the folder", path);
}

/* Keeps a copy of it, and checks that it holds what is expected. */
static Result present_check(const History *history, const char *path, Hash expected, Present *present) {
    Result opened = parent_open(history->root, path, false, &present->parent);
    if (opened.reason == REASON_NOT_FOUND)
        return hash_present(expected) ? edited(path) : ok();
    TRY(opened);
    present->fd = openat(present->parent, path_base(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (present->fd < 0 && errno == ENOENT && !hash_present(expected))
        return ok();
    if (present->fd < 0 || !hash_present(expected) || fstat(present->fd, &present->status) < 0 ||
        !S_ISREG(present->status.st_mode))
        return edited(path);
    Hash actual;
    TRY(content_keep(history, present->fd, &actual));
    return hash_equal(actual, expected) ? ok() : edited(path);
}

/* Copying a large file takes time, so it is looked at once more just before it goes. */
static Result displace(const char *path, const Present *present, Draft *draft) {
    struct stat now;
    if (present->fd >= 0 && (fstatat(present->parent, path_base(path), &now, AT_SYMLINK_NOFOLLOW) < 0 ||
                             now.st_ino != present->status.st_ino || now.st_size != present->status.st_size ||
                             now.st_ctim.tv_sec != present->status.st_ctim.tv_sec ||
                             now.st_ctim.tv_nsec != present->status.st_ctim.tv_nsec))
        return edited(path);
    if (draft)
        return draft_place(draft, present->fd >= 0);
    return unlinkat(present->parent, path_base(path), 0) < 0 ? fail_errno("cannot remove %s", path) : ok();
}

/* A replaced file keeps its owner where we may give it, as when root serves a person's folder. */
static Result attributes_set(const Draft *draft, const Present *present, int64_t mode) {
    if (present->fd >= 0 && fchown(draft->fd, present->status.st_uid, present->status.st_gid) < 0 &&
        errno != EPERM && errno != EINVAL)
        return fail_errno("cannot keep the owner of %s", draft->name);
    return fchmod(draft->fd, (mode_t)mode & 0777) < 0 ? fail_errno("cannot set the mode of %s", draft->name)
                                                      : ok();
}

Result history_change(History *history, Change change, Draft *draft, bool executable) {
    __attribute__((cleanup(present_close))) Present present = {-1, -1};
    TRY(present_check(history, change.path, change.before, &present));
    change.mode_before = present.status.st_mode & 0777;
    if (draft) {
        struct stat fresh;
        if (fstat(draft->fd, &fresh) < 0)
            return fail_errno("%s", change.path);
        int64_t mode = present.fd >= 0 ? change.mode_before : fresh.st_mode & 0777;
        if (executable != ((mode & S_IXUSR) != 0))
            mode = executable ? mode | (mode & 0444) >> 2 : mode & ~0111;
        change.mode_after = mode;
        TRY(attributes_set(draft, &present, mode));
        TRY(content_keep(history, draft->fd, &change.after));
    }
    TRY(record(history, &change));
    return displace(change.path, &present, draft);
}

Result history_revert(const History *history, const Change *change) {
    __attribute__((cleanup(present_close))) Present present = {-1, -1};
    TRY(present_check(history, change->path, change->after, &present));
    AUTO_ARENA Arena *arena = arena_new();
    if (!hash_present(change->before)) {
        TRY(displace(change->path, &present, NULL));
        const char *path = change->path;
        while (strchr(path, '/') && folder_remove_if_empty(history->root, path_directory(arena, path)))
            path = path_directory(arena, path);
        return ok();
    }
    const char *kept = history_content(history, arena, change->before);
    AUTO_CLOSE int fd = open(kept, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("%s", kept);
    AUTO_DRAFT Draft draft = DRAFT_NONE;
    Hash restored;
    TRY(draft_open(arena, history->root, change->path, 0600, &draft));
    TRY(content_hash(fd, draft.fd, &restored));
    if (!hash_equal(restored, change->before))
        return fail(REASON_HASH_MISMATCH, "the kept copy of %s is damaged", change->path);
    TRY(attributes_set(&draft, &present, change->mode_before));
    return displace(change->path, &present, &draft);
}
