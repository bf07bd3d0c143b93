#include "tests/support/site.h"

#include "tests/support/check.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE_VARIABLE "CAPGATE_TEST_SITE"

static pid_t janitor;
static int janitor_pipe = -1;

/* A server's stop signal and pid, with the time it started, so that a reused pid is never signalled. */
static const char *server_record(Arena *arena, int stop_signal, pid_t pid) {
    Bytes status, field = {0};
    if (failed(file_read(arena, text_format(arena, "/proc/%d/stat", pid), MIB, &status)))
        return NULL;
    status = bytes_of(strrchr(status.data, ')'));
    for (int i = 0; i <= 20; i++)
        bytes_split(&status, ' ', &field);
    return text_format(arena, "%d-%d-%.*s", stop_signal, pid, BYTES_FORMAT(field));
}

static void stop_server(Arena *arena, const char *record) {
    char *rest;
    int stop_signal = (int)strtol(record, &rest, 10);
    pid_t pid = (pid_t)strtol(rest + 1, NULL, 10);
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0 || !text_equal(record, server_record(arena, stop_signal, pid)))
        return;
    syscall(SYS_pidfd_send_signal, pidfd, stop_signal, NULL, 0);
    if (poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 30000) == 0)
        syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
}

/* Shows what a sanitizer said in a server's log, which no test would otherwise see. */
static bool logs_are_clean(Arena *arena, const char *folder) {
    Texts argv = TEXTS("grep", "-rsI", "-A30", "-m1", "-E", "--include=*.log",
                       "ERROR: [A-Za-z]+Sanitizer|runtime error:", folder);
    ChildOutput found;
    Loop *loop = loop_new();
    if (failed(child_run(loop, arena, &(ChildPlan){argv}, BYTES(""), MINUTE_MS, &found)))
        return false;
    fputs(found.out.data, stderr);
    return found.out.size == 0;
}

static _Noreturn void be_janitor(const char *folder, int program) {
    setsid();
    dup2(program, STDIN_FILENO);
    close(STDOUT_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    char nothing;
    while (read(STDIN_FILENO, &nothing, 1) > 0)
        continue;
    Arena *arena = arena_new();
    Texts records;
    ignore(directory_list_at(arena, AT_FDCWD, path_join(arena, folder, "servers"), &records));
    for (size_t i = 0; i < records.count; i++)
        stop_server(arena, records.items[i]);
    bool clean = logs_are_clean(arena, folder);
    if (getenv("CAPGATE_TEST_KEEP")) {
        fprintf(stderr, "Kept %s\n", folder);
    } else if (fork() <=
               0) { /* on some disks this takes a second for each deployment, so nobody waits for it */
        close(STDERR_FILENO);
        ignore(tree_remove_at(AT_FDCWD, folder));
    }
    _exit(clean ? 0 : 1);
}

static void dismiss_janitor(void) {
    int status = 0;
    fd_close(&janitor_pipe);
    if (waitpid(janitor, &status, 0) == janitor && status != 0) {
        fflush(NULL);
        _exit(1);
    }
}

/* Not TMPDIR: other users must be able to enter it, and socket paths are short. */
const char *site_folder(void) {
    static char folder[] = "/tmp/capgate-XXXXXX";
    const char *inherited = getenv(SITE_VARIABLE);
    if (inherited)
        return inherited;
    int ends[2];
    if (!mkdtemp(folder) || chmod(folder, 0755) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        abort();
    janitor = fork();
    if (janitor == 0)
        be_janitor(folder, ends[0]);
    close(ends[0]);
    janitor_pipe = ends[1];
    atexit(dismiss_janitor);
    setenv(SITE_VARIABLE, folder, 1);
    return folder;
}

const char *site_once(const char *name, void (*start)(const char *folder)) {
    const char *folder = path_join(test_arena(), site_folder(), name);
    AUTO_CLOSE int lock = open(format("%s.lock", folder), O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    cr_assert(lock >= 0 && flock(lock, LOCK_EX) == 0);
    const char *started = format("%s.started", folder);
    if (!file_exists(started)) {
        cr_assert(mkdir(folder, 0755) == 0, "the shared %s did not start for an earlier test", name);
        start(folder);
        write_file(site_folder(), path_base(started), "");
    }
    return folder;
}

Child site_serve(ChildPlan plan, const char *log, int stop_signal) {
    AUTO_CLOSE int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    plan.fds = (const ChildFd[]){{output, STDOUT_FILENO}, {output, STDERR_FILENO}};
    plan.fd_count = 2;
    plan.own_session = true;
    Child child;
    assert_ok(child_start(&plan, &child));
    site_adopt(child.pid, stop_signal);
    return child;
}

void site_adopt(pid_t pid, int stop_signal) {
    write_file(site_folder(), format("servers/%s", server_record(test_arena(), stop_signal, pid)), "");
}
