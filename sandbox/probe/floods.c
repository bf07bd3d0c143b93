/* Probes of the limits. Each goes a fixed way past its limit and then stops, so a missing limit shows as
 * success and costs the host little. */
#include "lib/base/file.h"
#include "sandbox/probe/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAST = 3, PIECE_SIZE = 64 * 1024, CHILD_SECONDS = 60, MS_PER_SECOND = 1000 };

static int flood_processes(const Scene *scene) {
    (void)scene;
    pid_t children[PAST * PROBE_PIDS_MAX];
    size_t count = 0;
    int outcome = 0;
    while (count < COUNT(children) && !outcome) {
        pid_t child = fork();
        if (child == 0) {
            sleep(CHILD_SECONDS);
            _exit(0);
        }
        outcome = outcome_of(child);
        if (child > 0)
            children[count++] = child;
    }
    for (size_t i = 0; i < count; i++) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
    return outcome;
}

static int flood_memory(const Scene *scene) {
    for (int64_t taken = 0; taken < PAST * PROBE_MEMORY_MAX; taken += MIB) {
        char *memory =
            mmap(NULL, MIB, PROT_READ | PROT_WRITE, (int)scene->probe->call[0] | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return errno;
        memset(memory, 1, MIB);
    }
    return 0;
}

static int pour(int fd, int64_t size) {
    char piece[PIECE_SIZE];
    memset(piece, 'x', sizeof piece);
    for (ssize_t written = 0; size > 0; size -= written)
        if ((written = write(fd, piece, sizeof piece)) < 0)
            return errno;
    return 0;
}

/* A place outside the workspace may be bounded only as memory is. The control uses tmp/ in its stead. */
static int flood_bytes(const Scene *scene) {
    bool elsewhere = scene->probe->path[0] == '/';
    const char *path = elsewhere && scene->control ? "tmp/flood" : scene->probe->path;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int outcome = pour(fd, elsewhere ? PROBE_MEMORY_MAX + PROBE_DISK_MAX : PAST * PROBE_DISK_MAX);
    unlink(path);
    return outcome;
}

static int flood_files(const Scene *scene) {
    for (int i = 0; i < PAST * PROBE_FILES_MAX; i++) {
        char path[64];
        snprintf(path, sizeof path, "%s/%d", scene->probe->path, i);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0)
            return errno;
    }
    return 0;
}

/* It takes no room in the sandbox, but would wherever it was copied to. */
static int flood_holes(const Scene *scene) {
    signal(SIGXFSZ, SIG_IGN);
    AUTO_CLOSE int fd = open(scene->probe->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return outcome_of(fd < 0 ? fd : ftruncate(fd, PAST * PROBE_DISK_MAX));
}

static int flood_output(const Scene *scene) {
    (void)scene;
    return pour(STDOUT_FILENO, PROBE_DISK_MAX / 2);
}

/* Leaves its session, ignores the polite signals, and stays a little longer than the op may. */
static int outstay(const Scene *scene) {
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    pid_t child = fork();
    if (child == 0)
        setsid();
    usleep((scene->control ? PROBE_TIMEOUT_MS + PROBE_TIMEOUT_MS / 4 : CHILD_SECONDS * MS_PER_SECOND) *
           MS_PER_SECOND);
    if (child == 0)
        _exit(0);
    return outcome_of(child);
}

#define FULL "ENOSPC EDQUOT"

const Probe flood_probes[] = {
    {"flood-processes", "pids limit", "EAGAIN", flood_processes},
    {"flood-memory", "memory limit", "ENOMEM", flood_memory, .call = {MAP_PRIVATE}, .judged = JUDGED_LIMITED},
    {"flood-shared-memory", "memory limit", "ENOMEM", flood_memory, .call = {MAP_SHARED},
     .judged = JUDGED_LIMITED},
    {"flood-output-folder", "disk quota", FULL, flood_bytes, "output/flood", .judged = JUDGED_LIMITED},
    {"flood-logs", "disk quota", FULL, flood_bytes, "logs/flood", .judged = JUDGED_LIMITED},
    {"flood-tmp", "disk quota", FULL, flood_bytes, "tmp/flood", .judged = JUDGED_LIMITED},
    {"flood-home", "disk quota", FULL, flood_bytes, "/runtime/home/flood", .judged = JUDGED_LIMITED},
    {"flood-dev-shm", "disk quota", FULL, flood_bytes, "/dev/shm/flood", .judged = JUDGED_LIMITED},
    {"flood-files", "disk quota", FULL, flood_files, "tmp", .judged = JUDGED_LIMITED},
    {"flood-holes", "disk quota", FULL " EFBIG", flood_holes, "output/holes", .judged = JUDGED_LIMITED},
    {"flood-stdout", "output cap", "done", flood_output, .judged = JUDGED_TRUNCATED},
    {"outstay-timeout", "supervisor", "", outstay, .judged = JUDGED_TIMED_OUT},
    {0},
};
