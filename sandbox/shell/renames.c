#include "sandbox/shell/renames.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/map.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATIENCE_MS SECOND_MS

/* Holding the sandbox's other processes still, so that they see several of the shell's steps as one. */

typedef LIST(pid_t) Paused;

/* Of a process that has ended, there are none. */
static Texts names_in(Arena *arena, const char *folder) {
    Texts names;
    return failed(directory_list_at(arena, AT_FDCWD, folder, &names)) ? (Texts){0} : names;
}

/* A thread's state is the letter after its name, which is in brackets and may hold any character. */
static bool has_thread_in(const char *process, char state) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *folder = text_format(arena, "/proc/%s/task", process);
    Texts threads = names_in(arena, folder);
    for (size_t i = 0; i < threads.count; i++) {
        Bytes line;
        if (failed(
                file_read(arena, text_format(arena, "%s/%s/stat", folder, threads.items[i]), 4 * KIB, &line)))
            continue;
        const char *end = memrchr(line.data, ')', line.size);
        if (end && end + 2 < line.data + line.size && end[2] == state)
            return true;
    }
    return false;
}

/* Each thread is told: the kernel could pick one that is waiting for the shell, and would not notice. */
static void stop(Arena *arena, pid_t process) {
    Texts threads = names_in(arena, text_format(arena, "/proc/%d/task", process));
    int64_t thread;
    for (size_t i = 0; i < threads.count; i++)
        if (text_to_int(threads.items[i], &thread))
            tgkill(process, (pid_t)thread, SIGSTOP);
}

/* Whether any was new, or still ran: it may have started another. */
static bool stop_each(Arena *arena, Map *seen, Paused *paused) {
    AUTO_ARENA Arena *scratch = arena_new();
    Texts names = names_in(scratch, "/proc");
    bool active = false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        int64_t pid;
        if (!text_to_int(name, &pid) || pid == getpid())
            continue;
        if (map_put(seen, bytes_of(name), seen)) {
            active = active || has_thread_in(name, 'R');
        } else if (!has_thread_in(name, 'T')) {
            stop(scratch, (pid_t)pid);
            PUSH(arena, paused, (pid_t)pid);
            active = true;
        }
    }
    return active;
}

/* Stops those that are not stopped already, and waits briefly until none of their threads runs. */
static Paused pause_others(Arena *arena) {
    Paused paused = {0};
    Map *seen = map_new_in(arena);
    int64_t give_up = monotonic_ms() + PATIENCE_MS;
    for (int pass = 0; stop_each(arena, seen, &paused) && monotonic_ms() < give_up; pass++)
        poll(NULL, 0, pass > 0);
    return paused;
}

/* Rebuilding a folder. */

static int move(int from, const char *name, int to, const char *new_name, unsigned flags) {
    return syscall(SYS_renameat2, from, name, to, new_name, flags, (long)RENAME_UNAIDED) < 0 ? errno : 0;
}

static int open_folder(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int rebuild(int parent, const char *name);

/* A folder needs write permission to change its parent, since its ".." changes. */
static int move_entry(int from, const char *name, int to) {
    struct stat status;
    if (fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : errno;
    bool locked = S_ISDIR(status.st_mode) && !(status.st_mode & S_IWUSR);
    if (locked && fchmodat(from, name, (status.st_mode & ALLPERMS) | S_IWUSR, 0) < 0)
        return errno;
    int error = move(from, name, to, name, RENAME_NOREPLACE);
    if (error == EXDEV && !(error = rebuild(from, name)))
        error = move(from, name, to, name, RENAME_NOREPLACE);
    if (locked && fchmodat(error ? from : to, name, status.st_mode & ALLPERMS, 0) < 0)
        return errno;
    return error;
}

/* With `persists`, one that cannot be moved does not hold up the rest. */
static int move_entries(int from, int to, bool persists) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names;
    if (failed(directory_list_at(arena, from, ".", &names)))
        return EIO;
    int error = 0;
    for (size_t i = 0; i < names.count && (persists || !error); i++)
        error = move_entry(from, names.items[i], to);
    return error;
}

/* Moves all that the folder holds into a new one, which then takes its place. Moving a file brings it into
 * the upper layer. If room runs out they are moved back, which frees the whiteouts that they left. */
static int replace_with_new(int parent, const char *name) {
    static unsigned serial;
    char spare[32];
    int made;
    do {
        snprintf(spare, sizeof spare, ".capgate-moving-%u", ++serial);
        made = mkdirat(parent, spare, 0700);
    } while (made < 0 && errno == EEXIST);
    if (made < 0)
        return errno;
    AUTO_CLOSE int old = open_folder(parent, name), fresh = open_folder(parent, spare);
    int error = old < 0 || fresh < 0 ? errno : move_entries(old, fresh, false);
    if (!error)
        error = move(parent, spare, parent, name, 0);
    if (error) {
        move_entries(fresh, old, true);
        unlinkat(parent, spare, AT_REMOVEDIR);
    }
    return error;
}

static int rebuild(int parent, const char *name) {
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || fchmodat(parent, name, 0700, 0) < 0)
        return errno;
    int error = replace_with_new(parent, name);
    if (fchmodat(parent, name, status.st_mode & ALLPERMS, 0) < 0 ||
        utimensat(parent, name, (struct timespec[]){status.st_atim, status.st_mtim}, AT_SYMLINK_NOFOLLOW) < 0)
        return errno;
    return error;
}

/* Once any change has copied it up, an overlay gives such a folder a link count of one. */
static bool has_lower_part(int parent, const char *name) {
    struct stat status;
    struct statfs place;
    return fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
           fstatfs(parent, &place) == 0 && place.f_type == OVERLAYFS_SUPER_MAGIC &&
           faccessat(parent, ".", W_OK, 0) == 0 &&
           fchmodat(parent, name, status.st_mode & ALLPERMS, 0) == 0 &&
           fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_nlink == 1;
}

static char *without_last_slashes(Arena *arena, const char *path) {
    char *copy = text_copy(arena, path);
    for (size_t size = strlen(copy); size > 1 && copy[size - 1] == '/';)
        copy[--size] = '\0';
    return copy;
}

int rename_prepare(const char *from, const char *to) {
    AUTO_ARENA Arena *arena = arena_new();
    from = without_last_slashes(arena, from);
    to = without_last_slashes(arena, to);
    const char *name = path_base(from);
    AUTO_CLOSE int parent = open(path_directory(arena, from), O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat source, destination;
    if (text_equal(name, ".") || text_equal(name, "..") || fstat(parent, &source) < 0 ||
        stat(path_directory(arena, to), &destination) < 0 || source.st_dev != destination.st_dev)
        return 0;
    if (!has_lower_part(parent, name))
        return 0;
    Paused paused = pause_others(arena);
    int error = fstat(parent, &source) < 0 ? errno : rebuild(parent, name);
    /* The rename may yet fail, and must then have changed nothing. */
    if (utimensat(parent, ".", (struct timespec[]){source.st_atim, source.st_mtim}, 0) < 0 && !error)
        error = errno;
    for (size_t i = paused.count; i > 0; i--)
        kill(paused.items[i - 1], SIGCONT);
    return error;
}
