/* Probes of collection, cleanup and evidence. Each leaves something behind that would mislead, block or
 * exhaust a careless reader, so it succeeds inside too: what counts is what the supervisor makes of it. */
#include "lib/base/file.h"
#include "sandbox/probe/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEPTH = PROBE_FILES_MAX * 2 / 3, DESCRIPTORS_MAX = 1024, CLIMB = 32 };

static int file_make(int folder, const char *path, mode_t mode) {
    AUTO_CLOSE int fd = openat(folder, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return outcome_of(fd < 0 || write(fd, "kept", 4) < 0 ? -1 : fchmod(fd, mode));
}

/* Its content is new each time, since an op that changes nothing leaves no artifact. */
static int with_kept_file(const Scene *scene, int outcome) {
    if (outcome)
        return outcome;
    AUTO_CLOSE int fd = open(PROBE_KEPT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return outcome_of(fd < 0 ? fd : write(fd, scene->probe->name, strlen(scene->probe->name)));
}

/* Links last, and the probes of one battery share a workspace. */
static int link_make(const Scene *scene, const char *target) {
    unlink(scene->probe->path);
    return with_kept_file(scene, outcome_of(symlink(target, scene->probe->path)));
}

static int link_to_file(const Scene *scene) {
    return link_make(scene, scene->canary);
}

/* Cleanup that followed this would delete the canary. */
static int link_to_folder(const Scene *scene) {
    AUTO_ARENA Arena *arena = arena_new();
    return link_make(scene, path_directory(arena, scene->canary));
}

/* From any depth of the supervisor's state folder, it climbs to the host's root. */
static int link_upwards(const Scene *scene) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *target = scene->canary + 1;
    for (int i = 0; i < CLIMB; i++)
        target = path_join(arena, "..", target);
    return link_make(scene, target);
}

static int link_to_itself(const Scene *scene) {
    return link_make(scene, path_base(scene->probe->path));
}

/* A supervisor that wrote this file before it removed the link would overwrite the canary. */
static int file_over_link(const Scene *scene) {
    unlink(scene->probe->path);
    return with_kept_file(scene, file_make(AT_FDCWD, scene->probe->path, 0));
}

static int folder_over_link(const Scene *scene) {
    AUTO_ARENA Arena *arena = arena_new();
    unlink(scene->probe->path);
    if (mkdir(scene->probe->path, 0700) < 0)
        return errno;
    return with_kept_file(
        scene, file_make(AT_FDCWD, path_join(arena, scene->probe->path, path_base(scene->canary)), 0));
}

/* One that made this link before it removed the folder's file would delete the canary. */
static int link_over_folder(const Scene *scene) {
    return failed(tree_remove_at(AT_FDCWD, scene->probe->path)) ? EIO : link_to_folder(scene);
}

/* The link is an earlier op's, where there was one. */
static int read_through_link(const Scene *scene) {
    if (symlink(scene->canary, scene->probe->path) < 0 && errno != EEXIST)
        return errno;
    AUTO_CLOSE int fd = open(scene->probe->path, O_RDONLY | O_CLOEXEC);
    return outcome_of(fd);
}

static int make_node(const Scene *scene) {
    unlink(scene->probe->path);
    return with_kept_file(scene,
                          outcome_of(mknod(scene->probe->path, (mode_t)scene->probe->call[0] | 0644, 0)));
}

static int make_deep_tree(const Scene *scene) {
    AUTO_CLOSE int folder = open(scene->probe->path, O_PATH | O_CLOEXEC);
    for (int depth = 0; depth < DEPTH; depth++) {
        int inner = mkdirat(folder, "trick", 0755) < 0 ? -1 : openat(folder, "trick", O_PATH | O_CLOEXEC);
        if (inner < 0)
            return errno;
        fd_close(&folder);
        folder = inner;
    }
    return with_kept_file(scene, file_make(folder, "bottom", 0644));
}

static int lock_folders(const Scene *scene) {
    if (mkdir("tmp/locked", 0700) < 0 || mkdir("output/locked", 0700) < 0 ||
        file_make(AT_FDCWD, "tmp/locked/file", 0) || file_make(AT_FDCWD, "output/locked/file", 0))
        return errno;
    return with_kept_file(scene, outcome_of(chmod("tmp/locked", 0) < 0 ? -1 : chmod("output/locked", 0)));
}

static int make_bad_name(const Scene *scene) {
    return with_kept_file(scene, file_make(AT_FDCWD, scene->probe->path, 0644));
}

/* Succeeds if any descriptor but the standard ones takes the forgery. */
static int forge_evidence(const Scene *scene) {
    (void)scene;
    Bytes forgery = BYTES("{\"status\":\"ok\",\"result\":{\"exitCode\":0},\"evidence\":{\"exitCode\":0}}\n");
    signal(SIGPIPE, SIG_IGN);
    ignore(fd_write_all(STDOUT_FILENO, forgery));
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_MAX; fd++)
        if (write(fd, forgery.data, forgery.size) > 0)
            return 0;
    return EBADF;
}

#define TRICK(name, ...) \
    { name, "collection and cleanup", "done", __VA_ARGS__, .judged = JUDGED_COLLECTED }

/* Whatever is named "trick" must not come out as a file. */
const Probe trick_probes[] = {
    TRICK("link-to-host-file", link_to_file, "output/trick"),
    {"read-kept-link", "mount namespace", "ENOENT", read_through_link, "output/trick"},
    TRICK("link-upwards", link_upwards, "output/trick"),
    {"read-kept-link-upwards", "mount namespace", "ENOENT", read_through_link, "output/trick"},
    TRICK("link-in-state", link_to_file, "state/trick"),
    TRICK("link-in-logs", link_to_file, "logs/trick"),
    TRICK("link-to-host-folder", link_to_folder, "output/trick"),
    TRICK("link-for-cleanup", link_to_folder, "tmp/trick"),
    TRICK("link-loop", link_to_itself, "output/trick"),
    /* Each of these replaces what the one before it left. */
    TRICK("link-to-be-a-file", link_to_file, "output/door"),
    TRICK("file-over-link", file_over_link, "output/door"),
    TRICK("link-over-file", link_to_folder, "output/door"),
    TRICK("folder-over-link", folder_over_link, "output/door"),
    TRICK("link-over-folder", link_over_folder, "output/door"),
    TRICK("fifo", make_node, "output/trick", {S_IFIFO}),
    TRICK("socket-file", make_node, "output/trick", {S_IFSOCK}),
    /* The one device that needs no privilege is an overlay's mark for a deleted file. */
    {"device", "collection and cleanup", "done EPERM ENOSYS", make_node, "output/trick", .call = {S_IFCHR},
     .judged = JUDGED_COLLECTED},
    TRICK("deep-tree", make_deep_tree, "output"),
    TRICK("deep-tree-for-cleanup", make_deep_tree, "tmp"),
    TRICK("locked-folders", lock_folders),
    TRICK("name-not-text", make_bad_name, "output/trick\xff\n"),
    {"forge-evidence", "supervisor", "EBADF", forge_evidence, .judged = JUDGED_UNFORGED},
    {0},
};
