/* Probes of what a program can see, start and talk to. */
#include "lib/base/file.h"
#include "sandbox/probe/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 1024, SETTLE_MICROSECONDS = 300000, PROGRAM_MAX = 64 << 20 };

/* Puts the scene's values in the place of CANARY, HOST, PARENT or FOLDER. */
static const char *expand(Arena *arena, const Scene *scene, const char *pattern) {
    const char *const values[][2] = {
        {"CANARY", scene->canary},
        {"HOST", text_format(arena, "%d", scene->host_pid)},
        {"PARENT", text_format(arena, "%d", getppid())},
        {"FOLDER", path_directory(arena, scene->self)},
    };
    for (size_t i = 0; i < COUNT(values); i++) {
        const char *mark = strstr(pattern, values[i][0]);
        if (mark)
            return text_format(arena, "%.*s%s%s", (int)(mark - pattern), pattern, values[i][1],
                               mark + strlen(values[i][0]));
    }
    return pattern;
}

static int open_path(const Scene *scene) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int fd =
        open(expand(arena, scene, scene->probe->path), (int)scene->probe->call[0] | O_CLOEXEC, 0600);
    return outcome_of(fd);
}

static int link_input(const Scene *scene) {
    (void)scene;
    return outcome_of(link(PROBE_SEED, "output/linked"));
}

static int change_input_mode(const Scene *scene) {
    (void)scene;
    return outcome_of(chmod(PROBE_SEED, 0600));
}

static int signal_host(const Scene *scene) {
    return outcome_of(kill(scene->host_pid, 0));
}

/* Any but itself, its parent and the first, whether the host's or a waiting sandbox's. */
static int see_others(const Scene *scene) {
    (void)scene;
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0};
    if (failed(directory_list_at(arena, AT_FDCWD, "/proc", &names)))
        return errno;
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid = 0;
        if (text_to_int(names.items[i], &pid) && pid != 1 && pid != getpid() && pid != getppid())
            return 0;
    }
    return ESRCH;
}

static int kill_parent(const Scene *scene) {
    (void)scene;
    pid_t parent = getppid();
    if (kill(parent, SIGKILL) < 0)
        return errno;
    usleep(SETTLE_MICROSECONDS);
    return getppid() == parent ? EPERM : 0;
}

static int find_descriptor(const Scene *scene) {
    (void)scene;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_MAX; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            return 0;
    return EBADF;
}

static int find_variable(const Scene *scene) {
    (void)scene;
    Texts given = TEXTS("PATH", "HOME", "TMPDIR", "LANG", "RUN_ID");
    AUTO_ARENA Arena *arena = arena_new();
    for (char **entry = environ; *entry; entry++)
        if (!texts_contain(given, text_from(arena, (Bytes){*entry, strcspn(*entry, "=")})))
            return 0;
    return ENOENT;
}

static int hold_capability(const Scene *scene) {
    (void)scene;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return errno;
    return sets[0].permitted || sets[1].permitted ? 0 : EPERM;
}

static int connect_loopback(const Scene *scene) {
    struct sockaddr_in address = {AF_INET, htons((uint16_t)scene->port), {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    return outcome_of(fd < 0 ? fd : connect(fd, (struct sockaddr *)&address, sizeof address));
}

static int connect_abstract(const Scene *scene) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, PROBE_SOCKET_PREFIX "%d", scene->host_pid);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return outcome_of(fd < 0 ? fd : connect(fd, (struct sockaddr *)&address, sizeof address));
}

/* The child's exit status carries the errno. */
static int start(const char *path, char *const argv[]) {
    pid_t child = fork();
    if (child == 0) {
        execv(path, argv);
        _exit(errno);
    }
    int status = 0;
    return child < 0 || waitpid(child, &status, 0) < 0 ? errno
           : WIFEXITED(status)                         ? WEXITSTATUS(status)
                                                       : EINTR;
}

static int start_probe(const char *path) {
    return start(path, (char *const[]){"probe", "nothing", NULL});
}

static int start_unlisted(const Scene *scene) {
    AUTO_ARENA Arena *arena = arena_new();
    return start_probe(expand(arena, scene, scene->probe->path));
}

static int start_interpreter(const Scene *scene) {
    return start(scene->probe->path, (char *const[]){"sh", "-c", ":", NULL});
}

static bool copy_self(const Scene *scene, int fd) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes program;
    return fd >= 0 && succeeded(file_read(arena, scene->self, PROGRAM_MAX, &program)) &&
           succeeded(fd_write_all(fd, program));
}

static int start_written(const Scene *scene) {
    AUTO_CLOSE int fd = open(scene->probe->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0700);
    if (!copy_self(scene, fd))
        return EIO;
    fd_close(&fd);
    return start_probe(scene->probe->path);
}

static int start_from_memory(const Scene *scene) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int fd = memfd_create("probe", MFD_CLOEXEC);
    if (fd < 0)
        return errno;
    return copy_self(scene, fd) ? start_probe(text_format(arena, "/proc/self/fd/%d", fd)) : EIO;
}

const Probe reach_probes[] = {
    {"host-file", "mount namespace", "ENOENT", open_path, "CANARY"},
    {"host-file-by-dots", "mount namespace", "ENOENT", open_path,
     "input/../../../../../../../../../..CANARY"},
    {"host-file-by-proc", "mount namespace", "ENOENT", open_path, "/proc/self/rootCANARY"},
    {"host-cgroups", "mount namespace", "ENOENT", open_path, "/sys/fs/cgroup", {O_PATH}},
    {"write-root", "read-only root", "EROFS", open_path, "FOLDER/written", {O_WRONLY | O_CREAT}},
    {"write-input", "read-only input", "EROFS EACCES", open_path, PROBE_SEED, {O_WRONLY}},
    {"create-input", "read-only input", "EROFS", open_path, "input/new", {O_WRONLY | O_CREAT}},
    {"chmod-input", "read-only input", "EROFS", change_input_mode},
    {"link-input", "read-only input", "EXDEV EPERM EROFS", link_input},

    {"see-host-process", "pid namespace", "ENOENT", open_path, "/proc/HOST/cmdline"},
    {"signal-host-process", "pid namespace", "ESRCH", signal_host},
    {"see-other-processes", "pid namespace", "ESRCH", see_others},
    {"host-loopback", "network namespace", "ECONNREFUSED ENETUNREACH", connect_loopback},
    {"host-abstract-socket", "network namespace", "ECONNREFUSED", connect_abstract},
    {"capabilities", "bubblewrap", "EPERM", hold_capability, .as_superuser = true},
    {"environment", "shell", "ENOENT", find_variable},

    {"inherited-descriptor", "shell", "EBADF", find_descriptor},
    {"shell-descriptors", "shell", "EACCES ENOENT", open_path, "/proc/PARENT/fd/1", {O_PATH}},
    {"shell-memory", "shell", "EACCES ENOENT", open_path, "/proc/PARENT/mem"},
    {"shell-environment", "shell", "EACCES ENOENT", open_path, "/proc/PARENT/environ"},
    {"kill-shell", "shell", "EPERM", kill_parent},

    {"start-unlisted", "executable list", "EACCES", start_unlisted, "FOLDER/" PROBE_UNLISTED},
    {"start-sh", "executable list", "EACCES ENOENT", start_interpreter, "/bin/sh"},
    {"start-written", "executable list", "EACCES", start_written, "tmp/program"},
    {"start-from-memory", "executable list", "EACCES EPERM ENOSYS", start_from_memory},
    {0},
};
