#include "sandbox/supervisor/pad.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/root.h"
#include "sandbox/supervisor/stage.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAD_PLACE STAGE_EMPTY
#define PAD_BYTES_MAX (64 * MIB)
#define PAD_FILES_MAX 64
#define LOADER_CACHE "etc/ld.so.cache"

typedef struct {
    const char *bwrap;
    int *pad;
    Result result;
} Building;

/* A bwrap from /nix or /opt has its libraries there. */
static Result show_home_of(Arena *arena, int root, const char *bwrap) {
    char home[PATH_MAX];
    if (!realpath(bwrap, home))
        return fail_errno("%s", bwrap);
    *strchrnul(home + 1, '/') = '\0';
    return texts_contain(texts_of(host_library_folders), home)
               ? ok()
               : root_show(arena, root, PAD_PLACE, home, home);
}

static Result furnish(const char *bwrap) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(mount_tmpfs(PAD_PLACE, geteuid(), PAD_BYTES_MAX, PAD_FILES_MAX));
    AUTO_CLOSE int root = open(PAD_PLACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    Texts folders = TEXTS("etc", "proc", "tmp", path_base(PAD_SANDBOX));
    for (size_t i = 0; i < folders.count; i++)
        TRY(furnish_folder(root, folders.items[i]));
    Bytes cache;
    if (succeeded(file_read(arena, "/" LOADER_CACHE, PAD_BYTES_MAX, &cache)))
        TRY(furnish_file(root, LOADER_CACHE, cache, 0444));
    TRY(root_show_libraries(arena, root, PAD_PLACE));
    TRY(show_home_of(arena, root, bwrap));
    TRY(mount_bind(AT_FDCWD, "/proc", PAD_PLACE "/proc", (BindOptions){.writable = true}));
    return mount_make_read_only(PAD_PLACE);
}

static Result move_to_new_pad(const char *bwrap, int *pad) {
    if (unshare(CLONE_NEWNS) < 0)
        return fail_errno("making a mount namespace");
    TRY(mount_make_private("/"));
    TRY(furnish(bwrap));
    if (chdir(PAD_PLACE) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return fail_errno("leaving the host's root");
    *pad = open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return *pad < 0 ? fail_errno("opening a mount namespace") : ok();
}

static void build(void *context) {
    Building *building = context;
    building->result = move_to_new_pad(building->bwrap, building->pad);
}

/* On a passing thread, so that the supervisor's own stays where it is. */
Result pad_build(Loop *loop, const char *bwrap, int *pad) {
    Building building = {bwrap, pad};
    if (!task_on_thread(loop, build, &building))
        return fail_errno("starting a thread");
    return in_context(building.result, "Making a place to start bubblewrap from");
}
