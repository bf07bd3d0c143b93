/* tree_remove_at() of file.h. It holds two descriptors whatever the depth: it climbs back through "..",
 * and checks that it arrives where it came from. */
#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Level {
    struct Level *parent;
    Arena *arena;
    const char *name;
    Texts left;
    dev_t device;
    ino_t inode;
} Level;

typedef struct {
    Level *level;
    int fd;
} Walk;

static void drop_level(Walk *walk) {
    Level *level = walk->level;
    walk->level = level->parent;
    arena_free(level->arena);
}

static void walk_cleanup(Walk *walk) {
    while (walk->level)
        drop_level(walk);
    fd_close(&walk->fd);
}

/* The mode is changed through the handle, so a folder swapped for a link meanwhile is not followed. */
static void unlock(int handle) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    chmod(path, S_IRWXU);
}

static Result descend(Walk *walk, int directory, const char *name) {
    AUTO_CLOSE int fd =
        open_beneath(directory, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno("cannot enter %s to remove it", name);
    if ((status.st_mode & S_IRWXU) != S_IRWXU)
        unlock(fd);
    Arena *arena = arena_new();
    Level *level = NEW(arena, Level);
    *level = (Level){walk->level, arena, name, .device = status.st_dev, .inode = status.st_ino};
    walk->level = level;
    fd_close(&walk->fd);
    walk->fd = fd_take(&fd);
    return directory_list_at(arena, walk->fd, ".", &level->left);
}

static Result ascend(Walk *walk, int top) {
    const char *name = walk->level->name;
    drop_level(walk);
    if (walk->level) {
        int parent = openat(walk->fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        fd_close(&walk->fd);
        walk->fd = parent;
        struct stat status;
        if (parent < 0 || fstat(parent, &status) < 0)
            return fail_errno("cannot leave %s", name);
        if (status.st_dev != walk->level->device || status.st_ino != walk->level->inode)
            return fail(REASON_CONFLICT, "%s was moved while it was being removed", name);
    }
    if (unlinkat(walk->level ? walk->fd : top, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return fail_errno("cannot remove %s", name);
    return ok();
}

static Result remove_or_descend(Walk *walk, int directory, const char *name) {
    if (unlinkat(directory, name, 0) == 0 || errno == ENOENT)
        return ok();
    return errno == EISDIR ? descend(walk, directory, name) : fail_errno("cannot remove %s", name);
}

Result tree_remove_at(int directory, const char *name) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int top = openat(directory, path_directory(arena, name), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return errno == ENOENT ? ok() : fail_errno("cannot remove %s", name);
    const char *base = path_base(name);
    if (text_equal(base, "") || text_equal(base, ".") || text_equal(base, ".."))
        return fail(REASON_INVALID_REQUEST, "\"%s\" does not end in a name to remove", name);

    __attribute__((cleanup(walk_cleanup))) Walk walk = {.fd = -1};
    TRY(remove_or_descend(&walk, top, base));
    while (walk.level) {
        Texts *left = &walk.level->left;
        TRY(left->count > 0 ? remove_or_descend(&walk, walk.fd, left->items[--left->count])
                            : ascend(&walk, top));
    }
    return ok();
}
