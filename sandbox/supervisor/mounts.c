#include "sandbox/supervisor/mounts.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

gid_t group_of(uid_t owner) {
    return owner == geteuid() ? getegid() : (gid_t)owner;
}

Result folder_make_owned(int parent, const char *name, uid_t owner) {
    if (mkdirat(parent, name, 0755) < 0 ||
        (owner != geteuid() && fchownat(parent, name, owner, group_of(owner), AT_SYMLINK_NOFOLLOW) < 0))
        return fail_errno("making %s", name);
    return ok();
}

/* Ids map to themselves: the capabilities gained last only until the next execve(). */
static Result enter_user_namespace(void) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *users = text_format(arena, "%u %u 1", geteuid(), geteuid());
    const char *groups = text_format(arena, "%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER) < 0)
        return fail_errno("making a user namespace");
    TRY(file_write_at(AT_FDCWD, "/proc/self/setgroups", BYTES("deny")));
    TRY(file_write_at(AT_FDCWD, "/proc/self/uid_map", bytes_of(users)));
    return file_write_at(AT_FDCWD, "/proc/self/gid_map", bytes_of(groups));
}

Result mounts_isolate(void) {
    if (geteuid() != 0)
        TRY(enter_user_namespace());
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno("making a mount namespace");
    return ok();
}

Result mount_tmpfs(const char *target, uid_t owner, int64_t bytes, int64_t files) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *options = text_format(arena, "mode=755,uid=%u,gid=%u,size=%lld,nr_inodes=%lld", owner,
                                      group_of(owner), (long long)bytes, (long long)files);
    if (bytes <= 0 || files <= 0) /* tmpfs takes zero as no limit */
        return fail(REASON_SANDBOX_UNAVAILABLE, "a writable place needs a limit");
    if (mount("capgate", target, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return fail_errno("mounting a tmpfs");
    return ok();
}

Result mount_resize_tmpfs(int root, int64_t bytes, int64_t files) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int options = fspick(root, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    if (options < 0 ||
        fsconfig(options, FSCONFIG_SET_STRING, "size", text_format(arena, "%lld", (long long)bytes), 0) < 0 ||
        fsconfig(options, FSCONFIG_SET_STRING, "nr_inodes", text_format(arena, "%lld", (long long)files), 0) <
            0 ||
        fsconfig(options, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return fail_errno("resizing a tmpfs");
    return ok();
}

Result mount_terminals(const char *target) {
    if (mount("capgate", target, "devpts", MS_NOSUID | MS_NOEXEC,
              "newinstance,ptmxmode=666,mode=600,max=16") < 0)
        return fail_errno("mounting terminals");
    return ok();
}

Result mount_bind(int folder, const char *source, const char *target, BindOptions options) {
    AUTO_CLOSE int tree =
        open_tree(folder, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_NOSUID | (options.writable ? 0 : MOUNT_ATTR_RDONLY) |
                    (options.devices ? 0 : MOUNT_ATTR_NODEV) | (options.mapped ? MOUNT_ATTR_IDMAP : 0) |
                    (options.dates_reads ? MOUNT_ATTR_STRICTATIME : 0),
        .attr_clr = options.dates_reads ? MOUNT_ATTR__ATIME : 0,
        .propagation = MS_PRIVATE,
        .userns_fd = options.mapped ? (uint64_t)options.mapping : 0,
    };
    if (tree < 0 ||
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0 ||
        move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno("mounting %s", *source ? source : target);
    return ok();
}

Result mount_copy(int folder, const char *source, bool read_only, int *copy) {
    struct mount_attr all = {.propagation = MS_SLAVE}, top = {.attr_set = MOUNT_ATTR_RDONLY};
    *copy = open_tree(folder, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (*copy < 0 || mount_setattr(*copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &all, sizeof all) < 0 ||
        (read_only && mount_setattr(*copy, "", AT_EMPTY_PATH, &top, sizeof top) < 0))
        return fail_errno("copying the mounts at %s", source);
    return ok();
}

/* Without redirects and metadata-only copies, the upper folder alone holds every change. */
Result mount_overlay(const char *lower, const char *place, uid_t owner) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *upper = path_join(arena, place, "upper"), *work = path_join(arena, place, "work");
    TRY(folder_make_owned(AT_FDCWD, upper, owner));
    TRY(folder_make_owned(AT_FDCWD, work, geteuid()));
    const char *options = text_format(
        arena, "lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=nofollow,metacopy=off,index=off,volatile%s",
        lower, upper, work, geteuid() == 0 ? "" : ",userxattr");
    if (mount("capgate", place, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        return fail_errno("mounting an overlay");
    return ok();
}

Result mount_make_read_only(const char *target) {
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, target, 0, &attributes, sizeof attributes) < 0)
        return fail_errno("making %s read-only", target);
    return ok();
}

Result mount_make_private(const char *target) {
    return mount(NULL, target, NULL, MS_REC | MS_PRIVATE, NULL) < 0 ? fail_errno("making %s private", target)
                                                                    : ok();
}

bool mount_remove(const char *target) {
    while (umount2(target, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        continue;
    return rmdir(target) == 0 || errno == ENOENT;
}
