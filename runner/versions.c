#include "runner/versions.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { PIECE_SIZE = 64 * 1024, NS_PER_MS = 1000000 };
/* The clocks of file systems that keep fractions of a second, and of those that do not. */
enum { FINE_TICK_MS = 50, COARSE_TICK_MS = 2000 };

bool version_is(const FileVersion *version, EntryKind kind) {
    return version->present && version->kind == kind;
}

bool version_alike(const FileVersion *left, const FileVersion *right) {
    return left->present == right->present && left->kind == right->kind &&
           hash_equal(left->hash, right->hash) && text_equal(left->target, right->target);
}

bool version_equal(const FileVersion *left, const FileVersion *right) {
    return version_alike(left, right) && left->mode == right->mode &&
           (left->kind != ENTRY_FILE || left->modified_ns == right->modified_ns);
}

static const Field version_fields[] = {
    {ENUM_FIELD("kind", FileVersion, kind, entry_kind_names)},
    {HASH_FIELD("contentHash", FileVersion, hash)},
    {INT_FIELD("size", FileVersion, size)},
    {INT_FIELD("mode", FileVersion, mode), .max = WORKSPACE_MODE_BITS, .required = true},
    {TIME_NS_FIELD("modifiedAt", FileVersion, modified_ns), .required = true},
    {TEXT_FIELD("target", FileVersion, target), .min = 1, .max = PATH_MAX - 1},
    {0},
};
static const Shape version_shape = {sizeof(FileVersion), version_fields, .open = true};

Json *version_encode(Arena *arena, const FileVersion *version) {
    return version->present ? shape_encode(arena, &version_shape, version) : NULL;
}

Result version_decode(Arena *arena, const Json *json, FileVersion *version) {
    *version = (FileVersion){0};
    if (!json)
        return ok();
    TRY(shape_decode(arena, &version_shape, json, version));
    version->present = true;
    if (hash_present(version->hash) != (version->kind == ENTRY_FILE) ||
        !version->target == (version->kind == ENTRY_LINK))
        return fail(REASON_INVALID_REQUEST, "only a file has a contentHash, and only a link a target");
    return ok();
}

FileVersion version_of_status(const struct stat *status) {
    FileVersion version = {.present = true,
                           .mode = status->st_mode & WORKSPACE_MODE_BITS,
                           .modified_ns = workspace_time_of(status->st_mtim)};
    if (S_ISREG(status->st_mode))
        version.size = status->st_size;
    else if (S_ISLNK(status->st_mode))
        version.kind = ENTRY_LINK;
    else if (S_ISDIR(status->st_mode))
        version.kind = ENTRY_FOLDER;
    else
        return (FileVersion){0};
    return version;
}

Result link_read(Arena *arena, int folder, const char *name, const char **target) {
    char text[PATH_MAX];
    ssize_t size = readlinkat(folder, name, text, sizeof text - 1);
    if (size < 0)
        return fail_errno("cannot read %s", name);
    if (!utf8_valid((Bytes){text, (size_t)size}))
        return fail(REASON_INVALID_REQUEST, "%s is a link whose target is not UTF-8", name);
    *target = text_from(arena, (Bytes){text, (size_t)size});
    return ok();
}

Result version_read(Arena *arena, int folder, const char *name, FileVersion *version) {
    *version = (FileVersion){0};
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? ok() : fail_errno("cannot read %s", name);
    *version = version_of_status(&status);
    if (!version->present)
        return fail(REASON_CONFLICT, "%s is a special file", name);
    if (version->kind == ENTRY_LINK)
        return link_read(arena, folder, name, &version->target);
    if (version->kind == ENTRY_FOLDER)
        return ok();
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? fail_errno("cannot read %s", name) : content_hash(fd, -1, &version->hash);
}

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

Result fail_to_change(const char *what) {
    Result failure = fail_errno("%s", what);
    if (errno != ENOSPC && errno != EDQUOT && errno != EIO && errno != EMFILE && errno != ENOENT)
        failure.reason = REASON_PATH_NOT_WRITABLE;
    return failure;
}

int64_t version_mode_allowed(const FileVersion *wanted, const FileVersion *succeeds) {
    if (wanted->kind == ENTRY_LINK)
        return WORKSPACE_MODE_LINK;
    mode_t mask = umask(0077);
    umask(mask);
    int64_t ceiling = version_is(succeeds, wanted->kind) ? succeeds->mode : WORKSPACE_MODE_BITS & ~mask;
    if (wanted->kind == ENTRY_FILE)
        ceiling |= (ceiling & 0444) >> 2; /* whoever may read it may be let to run it */
    return wanted->mode & ceiling;
}

Result version_stamp_on(int fd, const FileVersion *version) {
    struct stat status;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, time_ns_split(version->modified_ns)};
    if (fstat(fd, &status) < 0)
        return fail_errno("cannot read its mode");
    /* A folder's set-group-id and sticky bits are the person's own. */
    mode_t kept = S_ISDIR(status.st_mode) ? status.st_mode & (S_ISGID | S_ISVTX) : 0;
    if (fchmod(fd, kept | (mode_t)version->mode) < 0 || futimens(fd, times) < 0)
        return fail_to_change("cannot set its mode and time");
    return ok();
}

int version_make_link(int folder, const char *name, const FileVersion *version) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, time_ns_split(version->modified_ns)};
    return symlinkat(version->target, folder, name) < 0 ? -1
                                                        : utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW);
}

Stamp stamp_of(const struct stat *status) {
    Stamp stamp = {(int64_t)(status->st_ino & INT64_MAX), workspace_time_of(status->st_ctim)};
    int64_t age_ms = wall_ms() - stamp.changed_ns / NS_PER_MS;
    return age_ms > (status->st_ctim.tv_nsec ? FINE_TICK_MS : COARSE_TICK_MS) ? stamp : (Stamp){0};
}

bool stamp_matches(Stamp stamp, const struct stat *status) {
    return stamp.inode && stamp.inode == (int64_t)(status->st_ino & INT64_MAX) &&
           stamp.changed_ns == workspace_time_of(status->st_ctim);
}
