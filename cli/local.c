#include "cli/local.h"

#include "cli/context.h"
#include "cli/print.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_PATIENCE_MS (4 * MINUTE_MS)
#define STOP_GRACE_MS MINUTE_MS
#define LOG_FILE "dev.log"
enum { LOG_TAIL_SIZE = 380, KEEPER_REPORT_FD = 3 };

static bool is_elsewhere(Cli *cli) {
    const CliContext *context = NULL;
    return file_exists(context_path(cli, "context.json")) &&
           (failed(context_load(cli, &context)) || !context->database_url);
}

bool local_is_served(Cli *cli) {
    AUTO_CLOSE int lock = open(context_path(cli, "dev.lock"), O_RDONLY | O_CLOEXEC);
    return is_elsewhere(cli) || (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0);
}

static Result start_failure(Cli *cli) {
    Bytes log = BYTES("");
    ignore(file_read(cli->arena, context_path(cli, LOG_FILE), MIB, &log));
    log = bytes_trim(bytes_slice(log, log.size > LOG_TAIL_SIZE ? log.size - LOG_TAIL_SIZE : 0, SIZE_MAX));
    return fail(REASON_UNAVAILABLE, "`capgate dev` did not start: %.*s", BYTES_FORMAT(log));
}

Result local_start(Cli *cli, Child *dev) {
    const char *program = NULL;
    TRY(path_beside_self(cli->arena, "capgate", &program));
    TRY(directory_make(cli->directory, 0700));
    const char *path = context_path(cli, LOG_FILE);
    AUTO_CLOSE int log = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return fail_errno("%s", path);
    ChildPlan plan = {TEXTS(program, "dev", "--dir", cli->directory),
                      TEXTS("CAPGATE_ORG=", "CAPGATE_TOKEN_FILE="),
                      .inherit_environment = true,
                      .directory = "/",
                      .fds = (ChildFd[]){{log, STDOUT_FILENO}, {log, STDERR_FILENO}},
                      .fd_count = 2,
                      .own_session = true,
                      .parent_death_signal = SIGTERM};
    TRY(child_start(&plan, dev));
    for (int64_t deadline = monotonic_ms() + START_PATIENCE_MS;
         monotonic_ms() < deadline && !child_wait(cli->loop, dev, 20);) {
        AUTO_ARENA Arena *arena = arena_new();
        Bytes said;
        if (succeeded(file_read(arena, path, MIB, &said)) &&
            (bytes_starts_with(said, "ready") || bytes_contains(said, BYTES("\nready"))))
            return ok();
    }
    local_stop(cli, dev);
    return start_failure(cli);
}

void local_stop(Cli *cli, Child *dev) {
    if (dev->pid)
        child_stop(cli->loop, dev, SIGTERM, STOP_GRACE_MS);
}

static Result lock_take(Cli *cli, const char *name, int kind, int flags, int *lock) {
    const char *path = context_path(cli, name);
    *lock = open(path, O_RDONLY | O_CREAT | flags, 0600);
    if (*lock < 0)
        return fail_errno("%s", path);
    while (flock(*lock, kind) < 0)
        if (errno != EINTR)
            return fail_errno("cannot lock %s", path);
    return ok();
}

/* Every user holds the lock shared, so the keeper gets it when the last has gone, and a newcomer waits until
 * the deployment has stopped. It keeps none of the streams whose end a client waits for. */
static _Noreturn void keep(Cli *cli, int report) {
    int nothing = open("/dev/null", O_RDWR);
    if (setsid() < 0 || nothing < 0 || chdir("/") < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(nothing, STDOUT_FILENO) < 0 || dup2(nothing, STDERR_FILENO) < 0 ||
        dup2(report, KEEPER_REPORT_FD) < 0)
        _exit(EXIT_REFUSED);
    closefrom(KEEPER_REPORT_FD + 1);
    cli->loop = loop_new();
    Child dev = {0};
    Result started = local_start(cli, &dev);
    ignore(fd_write_all(KEEPER_REPORT_FD, (Bytes){(const char *)&started, sizeof started}));
    close(KEEPER_REPORT_FD);
    int users = -1;
    if (succeeded(started))
        ignore(lock_take(cli, "users.lock", LOCK_EX, O_CLOEXEC, &users));
    local_stop(cli, &dev);
    _exit(EXIT_DONE);
}

static Result keeper_start(Cli *cli) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot make a pipe");
    AUTO_CLOSE int reader = ends[0];
    pid_t middle = fork();
    if (middle == 0 && fork() == 0)
        keep(cli, ends[1]);
    if (middle == 0)
        _exit(EXIT_DONE);
    close(ends[1]);
    if (middle < 0 || waitpid(middle, NULL, 0) < 0)
        return fail_errno("cannot start `capgate dev`");
    Result started;
    return read(reader, &started, sizeof started) == sizeof started ? started : start_failure(cli);
}

Result local_share(Cli *cli) {
    if (is_elsewhere(cli))
        return ok();
    TRY(directory_make(cli->directory, 0700));
    int users = -1; /* stays open, across exec too */
    TRY(lock_take(cli, "users.lock", LOCK_SH, 0, &users));
    AUTO_CLOSE int starting = -1;
    TRY(lock_take(cli, "starting.lock", LOCK_EX, O_CLOEXEC, &starting));
    if (local_is_served(cli))
        return ok();
    print_notice(cli, "capgate: starting a local deployment in %s", cli->directory);
    return keeper_start(cli);
}
