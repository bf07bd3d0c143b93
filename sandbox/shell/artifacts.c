#include "sandbox/shell/artifacts.h"

#include "lib/base/file.h"
#include "lib/wire/workspace.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/lines.h"
#include "sandbox/shell/replace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A larger file's lines are counted only for a read by line. */
#define COUNTED_FILE_MAX (4 * MIB)

static Result path_failure(const char *path) {
    switch (errno) {
    case ENOENT:
        return fail(REASON_NOT_FOUND, "There is no %s in the workspace; artifact_list shows what there is.",
                    path);
    case ELOOP:
    case EXDEV:
        return fail(REASON_PATH_OUTSIDE_WORKSPACE, "A link in %s leads out of the workspace, or never ends.",
                    path);
    case EACCES:
        return fail(REASON_INVALID_REQUEST,
                    "The permissions of %s, or of a folder above it, forbid reading it.", path);
    case EROFS:
        return fail(REASON_PATH_NOT_WRITABLE, "%s is read-only in this run.", path);
    case ENOSPC:
    case EDQUOT:
        return fail(REASON_QUOTA_EXCEEDED, "There is no room for %s.", path);
    case EISDIR:
        return fail(REASON_INVALID_REQUEST, "%s is a folder; name a file in it.", path);
    case ENOTDIR:
        return fail(REASON_INVALID_REQUEST, "A part of %s is a file, not a folder.", path);
    default:
        return fail_errno("%s", path);
    }
}

static Result lookup_failure(const char *path) {
    if (errno == ENOTDIR)
        errno = ENOENT;
    return path_failure(path);
}

static Result open_existing(int workspace, const char *path, int *fd, struct stat *status) {
    *fd = open_beneath(workspace, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    if (*fd < 0 || fstat(*fd, status) < 0)
        return lookup_failure(path);
    return S_ISREG(status->st_mode)
               ? ok()
               : fail(REASON_INVALID_REQUEST, "%s is a folder; use artifact_list.", path);
}

static Result describe(int fd, int64_t size, Json *description) {
    Hash hash;
    TRY(content_hash(fd, size, &hash));
    json_set_int(description, "size", size);
    json_set_hash(description, "contentHash", hash);
    return ok();
}

Result shell_artifact_read(const Shell *shell, int workspace, Json *result) {
    Arena *arena = shell->arena;
    const Grant *grant = &shell->grant;
    const Op *op = &shell->op;
    AUTO_CLOSE int fd = -1;
    struct stat status = {0};
    TRY(open_existing(workspace, op->path, &fd, &status));
    bool by_line = op->start_line > 0 || op->line_count > 0;
    bool counted = by_line || status.st_size <= COUNTED_FILE_MAX;
    LineSpan span = {.start = op->offset, .end = status.st_size};
    if (counted)
        TRY(lines_locate(fd, status.st_size, op, &span));
    int64_t asked = span.start < span.end ? span.end - span.start : 0;
    bool truncated = asked > grant->max_output_bytes;
    Bytes content;
    TRY(content_read(arena, fd, span.start, (size_t)(truncated ? grant->max_output_bytes : asked), &content));
    const char *line_end = by_line && truncated ? memrchr(content.data, '\n', content.size) : NULL;
    if (line_end)
        content.size = (size_t)(line_end + 1 - content.data);
    else if (by_line && truncated)
        content.size = line_whole_words(content);

    /* Text is cut between characters, so that the next page is text too. */
    Bytes text = bytes_slice(content, 0, truncated && !line_end ? utf8_whole_prefix(content) : content.size);
    if (utf8_valid(text) && (text.size > 0 || content.size == 0)) {
        content = text;
        json_set_bytes(result, "content", content);
    } else {
        json_set_text(result, "contentBase64", base64_encode(arena, content));
    }
    TRY(describe(fd, status.st_size, result));
    json_set_bool(result, "truncated", truncated);
    if (counted)
        json_set_int(result, "totalLines", span.total_lines);
    if (span.start >= status.st_size - (int64_t)content.size)
        return ok();
    json_set_int(result, "nextOffset", span.start + (int64_t)content.size);
    if (by_line && (line_end || !truncated))
        json_set_int(result, "nextLine", span.first_line + lines_ended(content));
    return ok();
}

static Result write_failure(const char *path) {
    return errno == EACCES ? fail(REASON_PATH_NOT_WRITABLE,
                                  "The permissions of %s, or of a folder above it, forbid writing it.", path)
                           : path_failure(path);
}

static Result create_file(Arena *arena, int workspace, const char *path, int *fd) {
    AUTO_CLOSE int folder = fcntl(workspace, F_DUPFD_CLOEXEC, 0);
    Bytes rest = bytes_of(path_directory(arena, path)), part;
    while (bytes_split(&rest, '/', &part)) {
        const char *name = text_from(arena, part);
        if (mkdirat(folder, name, 0755) < 0 && errno != EEXIST)
            return write_failure(path);
        int next = open_beneath(folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
        fd_close(&folder);
        if (next < 0)
            return write_failure(path);
        folder = next;
    }
    *fd = open_beneath(folder, path_base(path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644,
                       RESOLVE_NO_SYMLINKS);
    return *fd < 0 ? write_failure(path) : ok();
}

static Result copy_referenced(const Grant *grant, int content, int fd) {
    Hasher hasher = hasher_new();
    TRY(content_copy(content, 0, grant->content_size, fd, &hasher));
    if (!hash_equal(hasher_finish(&hasher), grant->content_hash))
        return fail(REASON_HASH_MISMATCH, "The bytes sent for contentRef do not match its hash.");
    return ok();
}

static Result check_writable(const Grant *grant, const char *path) {
    WorkspaceArea area = workspace_area(path);
    if (area != AREA_LOGS && !(area_is_like_output(area) && mode_lets_ops_write_output(grant->mode)))
        return fail(REASON_PATH_NOT_WRITABLE, "%s is read-only in this run.", path);
    return ok();
}

/* The write is atomic because a refused op's files are never collected. */
Result shell_artifact_write(const Shell *shell, int workspace, Json *result) {
    Arena *arena = shell->arena;
    const Grant *grant = &shell->grant;
    const Op *op = &shell->op;
    TRY(check_writable(grant, op->path));
    if (op->reference && !hash_present(grant->content_hash))
        return fail(REASON_GRANT_INVALID, "The grant does not say what contentRef names.");
    AUTO_CLOSE int fd = -1;
    TRY(create_file(arena, workspace, op->path, &fd));
    TRY(op->reference ? copy_referenced(grant, shell->content, fd) : content_write(fd, op->content));
    json_set_text(result, "path", op->path);
    json_set_int(result, "size", op->reference ? grant->content_size : (int64_t)op->content.size);
    json_set_hash(result, "contentHash", op->reference ? grant->content_hash : hash_of(op->content));
    return ok();
}

/* The file is this op's own copy of its snapshot. If another op changes it meanwhile, the gateway's merge
 * refuses this one. */
Result shell_artifact_edit(const Shell *shell, int workspace, Json *result) {
    const Op *op = &shell->op;
    TRY(check_writable(&shell->grant, op->path));
    AUTO_CLOSE int from = -1;
    struct stat status = {0};
    TRY(open_existing(workspace, op->path, &from, &status));
    if (status.st_size > REPLACE_TEXT_MAX)
        return fail(REASON_TOO_LARGE, "%s is over %d MiB; change it with a program.", op->path,
                    (int)(REPLACE_TEXT_MAX / MIB));
    Bytes before, after;
    TRY(content_read(shell->arena, from, 0, (size_t)status.st_size, &before));
    TRY(replace_in_order(shell->arena, before, op->edits.items, op->edits.count, &after));
    AUTO_CLOSE int to =
        open_beneath(workspace, op->path, O_WRONLY | O_TRUNC | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    if (to < 0)
        return write_failure(op->path);
    TRY(content_write(to, after));
    json_set_text(result, "path", op->path);
    json_set_int(result, "size", (int64_t)after.size);
    json_set_hash(result, "contentHash", hash_of(after));
    return ok();
}

typedef struct {
    Arena *arena;
    int workspace;
    const char *cursor; /* the last path of the page before */
    int64_t deepest;    /* the most parts that a path may have; 0 lists only files, at any depth */
    Texts
        pending; /* a stack with the least on top; a folder ends in a slash, so that it sorts as its files */
} Listing;

static bool follows_cursor(const Listing *listing, const char *path) {
    return !listing->cursor || strcmp(path, listing->cursor) > 0;
}

static bool lies_ahead(const Listing *listing, const char *path) {
    return follows_cursor(listing, path) ||
           (text_ends_with(path, "/") && text_starts_with(listing->cursor, path));
}

static int64_t count_parts(const char *path) {
    int64_t parts = 0;
    for (; *path; path++)
        parts += path[1] == '/' || (path[1] == '\0' && *path != '/');
    return parts;
}

static bool is_folder(DIR *folder, const struct dirent *entry) {
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

/* A folder that its permissions close is listed as empty. */
static Result push_children(Listing *listing, const char *path) {
    int fd =
        open_beneath(listing->workspace, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return errno == EACCES ? ok() : path_failure(path);
    Texts children = {0};
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        const char *child =
            text_format(listing->arena, "%s%s%s", path, entry->d_name, is_folder(folder, entry) ? "/" : "");
        if (lies_ahead(listing, child))
            PUSH(listing->arena, &children, child);
    }
    closedir(folder);
    texts_sort(children);
    for (size_t i = children.count; i > 0; i--)
        PUSH(listing->arena, &listing->pending, children.items[i - 1]);
    return ok();
}

static Result listing_start(Listing *listing, const char *path) {
    if (!*path) {
        static const char *const areas[] = {"state/", "output/", "logs/", "input/"};
        for (size_t i = 0; i < COUNT(areas); i++)
            if (faccessat(listing->workspace, areas[i], F_OK, 0) == 0)
                PUSH(listing->arena, &listing->pending, areas[i]);
        return ok();
    }
    AUTO_CLOSE int fd = open_beneath(listing->workspace, path, O_PATH | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return lookup_failure(path);
    if (S_ISDIR(status.st_mode))
        return push_children(listing, text_format(listing->arena, "%s/", path));
    if (lies_ahead(listing, path))
        PUSH(listing->arena, &listing->pending, path);
    return ok();
}

/* A file that its permissions close has no contentHash. */
static Result describe_listed_file(int workspace, const char *path, int64_t size, Json *entry) {
    AUTO_CLOSE int fd =
        open_beneath(workspace, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    if (fd >= 0)
        return describe(fd, size, entry);
    json_set_int(entry, "size", size);
    return errno == EACCES ? ok() : path_failure(path);
}

/* Leaves *entry NULL for what this listing does not show, and empty for what belongs on its next page. */
static Result describe_listed(const Listing *listing, const char *listed, bool page_full, Json **entry) {
    const char *path =
        text_from(listing->arena, (Bytes){listed, strlen(listed) - text_ends_with(listed, "/")});
    AUTO_CLOSE int fd =
        open_beneath(listing->workspace, path, O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == EACCES ? ok() : path_failure(path);
    EntryKind kind = S_ISDIR(status.st_mode)   ? ENTRY_FOLDER
                     : S_ISLNK(status.st_mode) ? ENTRY_LINK
                                               : ENTRY_FILE;
    if (kind != ENTRY_FILE && !listing->deepest)
        return ok();
    *entry = json_new_object(listing->arena);
    if (page_full)
        return ok();
    json_set_text(*entry, "path", path);
    if (listing->deepest) {
        json_set_text(*entry, "kind", entry_kind_names[kind]);
        json_set_time_ns(*entry, "modifiedAt", workspace_time_of(status.st_mtim));
    }
    if (kind == ENTRY_LINK) {
        char target[WORKSPACE_TARGET_MAX + 1] = "";
        if (readlinkat(fd, "", target, WORKSPACE_TARGET_MAX) < 0)
            return path_failure(path);
        json_set_text(*entry, "target", text_copy(listing->arena, target));
    }
    return kind == ENTRY_FILE ? describe_listed_file(listing->workspace, path, status.st_size, *entry) : ok();
}

Result shell_artifact_list(const Shell *shell, int workspace, Json *result) {
    Arena *arena = shell->arena;
    const Op *op = &shell->op;
    Listing listing = {arena, workspace, op->cursor, op->depth ? count_parts(op->path) + op->depth : 0};
    TRY(listing_start(&listing, op->path));
    Json *entries = json_set_array(result, "entries");
    const char *last = NULL;
    while (listing.pending.count > 0) {
        const char *path = POP(arena, &listing.pending);
        bool page_full = json_count(entries) == ARTIFACT_LIST_PAGE;
        Json *entry = NULL;
        if (follows_cursor(&listing, path))
            TRY(describe_listed(&listing, path, page_full, &entry));
        if (entry && page_full) {
            json_set_text(result, "nextCursor", last);
            return ok();
        }
        if (entry) {
            json_append(entries, entry);
            last = path;
        }
        if (text_ends_with(path, "/") && count_parts(path) != listing.deepest)
            TRY(push_children(&listing, path));
    }
    json_set(result, "nextCursor", json_new_null(arena));
    return ok();
}
