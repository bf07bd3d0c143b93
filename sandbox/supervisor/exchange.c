#include "sandbox/supervisor/exchange.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/layout.h"
#include "sandbox/supervisor/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CONFLICT_STEM_MAX 200

/* Reaching a path. */

typedef struct {
    char link[32];
    mode_t mode;
} Unlocked;

static void lock_again(void *context) {
    const Unlocked *folder = context;
    chmod(folder->link, folder->mode);
}

/* The folder stays open, and open to its owner, for as long as the arena lasts. -1 if there is none. */
static int unlock(Arena *arena, int parent, const char *name) {
    int folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (folder < 0)
        return -1;
    fd_tie(arena, folder);
    if (fstat(folder, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU) {
        Unlocked *unlocked = NEW(arena, Unlocked);
        snprintf(unlocked->link, sizeof unlocked->link, "/proc/self/fd/%d", folder);
        unlocked->mode = status.st_mode & ALLPERMS;
        arena_defer(arena, lock_again, unlocked);
        chmod(unlocked->link, unlocked->mode | S_IRWXU);
    }
    return folder;
}

typedef struct {
    int root;          /* of its volume */
    const char *aside; /* the change's name from there, while it is out of sight */
    int folder;        /* the nearest above it that exists */
    Bytes folder_path; /* with its last slash */
    bool is_parent;
    const char *name;
} Site;

static Site site_of(Arena *arena, const Volume *volumes, OwnChanges aside, size_t index) {
    const char *path = aside.items[index].entry.path, *rest = path;
    int root = volumes[workspace_area(path)].root;
    Site site = {root, text_format(arena, VOLUME_ASIDE "/%zu", index), root, .name = path_base(path)};
    for (int next;
         rest != site.name && (next = unlock(arena, site.folder, text_before(arena, rest, "/"))) >= 0;) {
        site.folder = next;
        rest = strchr(rest, '/') + 1;
    }
    site.folder_path = (Bytes){path, (size_t)(rest - path)};
    site.is_parent = rest == site.name;
    return site;
}

/* A folder needs write permission to change its parent, since its ".." changes. */
static bool move(Arena *arena, int from, const char *name, int to, const char *new_name) {
    unlock(arena, from, name);
    return renameat2(from, name, to, new_name, RENAME_NOREPLACE) == 0;
}

/* Carrying out. */

static Result set_aside(const Volume *volumes, OwnChanges aside, size_t index) {
    AUTO_ARENA Arena *arena = arena_new();
    const WorkspaceEntry *entry = &aside.items[index].entry;
    Site site = site_of(arena, volumes, aside, index);
    if (site.is_parent && (move(arena, site.folder, site.name, site.root, site.aside) ||
                           (errno == EXDEV && entry->kind == ENTRY_FOLDER)))
        return ok();
    return fail_errno("moving %s aside", entry->path);
}

typedef struct {
    const Volume *volume;
    int pack;
    Map *offsets; /* by path */
    const Map *open_files;
} Writing;

/* A process that has the file open goes on with the new content, as it would on any computer. But a program
 * or a library that is in use, and a file with a second name, must keep theirs. */
static int open_to_rewrite(const Writing *writing, const char *path, int folder) {
    AUTO_CLOSE int own =
        open_beneath(writing->volume->upper, path_in_area(path), O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
    struct stat status;
    if (open_files_use(writing->open_files, path).mapped ||
        (own >= 0 && (fstat(own, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1)))
        return -1;
    return openat(folder, path_base(path), O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static Result write_file(const void *context, const WorkspaceEntry *file, int folder) {
    const Writing *writing = context;
    const int64_t *offset = map_get(writing->offsets, bytes_of(file->path));
    if (!offset)
        return ok();
    const char *name = path_base(file->path);
    AUTO_CLOSE int fd = open_to_rewrite(writing, file->path, folder);
    if (fd < 0 && (unlinkat(folder, name, 0) == 0 || errno == ENOENT))
        fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? fail_errno("%s", file->path) : content_copy(writing->pack, *offset, file->size, fd, NULL);
}

static WorkspaceDelta within(Arena *arena, WorkspaceDelta entries, WorkspaceArea area) {
    WorkspaceDelta part = {0};
    for (size_t i = 0; i < entries.count; i++)
        if (workspace_area(entries.items[i].path) == area)
            PUSH(arena, &part, entries.items[i]);
    return part;
}

Result exchange_carry_out(const Exchange *exchange, const Volume *volumes, Workspace *held, int pack,
                          const Map *open_files) {
    AUTO_ARENA Arena *arena = arena_new();
    for (size_t i = exchange->aside.count; i > 0; i--)
        if (exchange->aside.items[i - 1].moves)
            TRY(set_aside(volumes, exchange->aside, i - 1));
    for (size_t i = 0; i < exchange->outcome.count; i++)
        workspace_put(held, &exchange->outcome.items[i]);

    Writing writing = {.pack = pack, .offsets = map_new_in(arena), .open_files = open_files};
    int64_t *offsets = NEW_ARRAY(arena, int64_t, exchange->contents.count + 1);
    for (size_t i = 0; i < exchange->contents.count; i++) {
        map_put(writing.offsets, bytes_of(exchange->contents.items[i].path), &offsets[i]);
        offsets[i + 1] = offsets[i] + exchange->contents.items[i].size;
    }
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        writing.volume = &volumes[area];
        TRY(layout_write(&(Layout){.root = volumes[area].root,
                                   .exposed = true,
                                   .owner = geteuid(),
                                   .outcome = held,
                                   .removals = within(arena, exchange->removals, area),
                                   .additions = within(arena, exchange->additions, area),
                                   .make_file = write_file,
                                   .context = &writing}));
    }
    return ok();
}

/* Putting back. */

/* A folder stays if someone has put something in it. */
static void clear_place(const Volume *volumes, OwnChanges aside, size_t index) {
    AUTO_ARENA Arena *arena = arena_new();
    Site site = site_of(arena, volumes, aside, index);
    if (site.is_parent && unlinkat(site.folder, site.name, 0) < 0)
        unlinkat(site.folder, site.name, AT_REMOVEDIR);
}

/* It is empty: what it held comes back by itself. */
static Result put_back_folder(const Volume *volumes, OwnChanges aside, size_t index) {
    AUTO_ARENA Arena *arena = arena_new();
    const OwnChange *change = &aside.items[index];
    Site site = site_of(arena, volumes, aside, index);
    if (site.is_parent && change->moves && move(arena, site.root, site.aside, site.folder, site.name))
        return ok();
    unlinkat(site.root, site.aside, AT_REMOVEDIR);
    if (!site.is_parent || change->contested)
        return ok();
    mkdirat(site.folder, site.name, S_IRWXU);
    return fchmodat(site.folder, site.name, (mode_t)change->entry.mode, AT_SYMLINK_NOFOLLOW) < 0
               ? fail_errno("%s", change->entry.path)
               : ok();
}

static Result put_back_file(const Volume *volumes, OwnChanges aside, size_t index, Omissions *conflicts) {
    AUTO_ARENA Arena *arena = arena_new();
    const OwnChange *change = &aside.items[index];
    Site site = site_of(arena, volumes, aside, index);
    if (site.is_parent && !change->contested && move(arena, site.root, site.aside, site.folder, site.name))
        return ok();
    Bytes stem = bytes_slice(bytes_of(site.name), 0, CONFLICT_STEM_MAX);
    stem.size = utf8_whole_prefix(stem);
    const char *name =
        text_format(arena, "%.*s.capgate-conflict-%s", BYTES_FORMAT(stem), random_hex(arena, 4));
    if (!move(arena, site.root, site.aside, site.folder, name))
        return fail_errno("keeping the session's version of %s", change->entry.path);
    if (conflicts->count < VIOLATIONS_MAX)
        snprintf(conflicts->items[conflicts->count++].path, sizeof conflicts->items->path, "%.*s%s",
                 BYTES_FORMAT(site.folder_path), name);
    return ok();
}

Result exchange_put_back(OwnChanges aside, const Volume *volumes, Omissions *conflicts) {
    for (size_t i = aside.count; i > 0; i--) {
        const OwnChange *change = &aside.items[i - 1];
        if (!change->contested && (change->moves || change->entry.deleted))
            clear_place(volumes, aside, i - 1);
    }
    for (size_t i = 0; i < aside.count; i++) {
        const WorkspaceEntry *entry = &aside.items[i].entry;
        if (!entry->deleted && entry->kind == ENTRY_FOLDER)
            TRY(put_back_folder(volumes, aside, i));
        else if (!entry->deleted)
            TRY(put_back_file(volumes, aside, i, conflicts));
    }
    return ok();
}
