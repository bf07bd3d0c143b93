#include "cli/dev/daemon.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/wire/json.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define STOP_GRACE_MS (20 * SECOND_MS)
#define LOG_ROTATION_BYTES (64 * MIB)

const Account *account_unprivileged(Arena *arena, const char *name) {
    if (geteuid() != 0)
        return NULL;
    const struct passwd *entry = getpwnam(name);
    Account *account = NEW(arena, Account);
    *account =
        entry && entry->pw_uid != 0 ? (Account){entry->pw_uid, entry->pw_gid} : (Account){NOBODY, NOBODY};
    return account;
}

Result account_give(const Account *account, const char *path) {
    if (account && lchown(path, account->uid, account->gid) != 0)
        return fail_errno("giving %s to uid %u", path, account->uid);
    return ok();
}

static Result open_log(Arena *arena, Daemon *daemon, int *log) {
    struct stat status;
    if (stat(daemon->log_path, &status) == 0 && status.st_size > LOG_ROTATION_BYTES)
        (void)rename(daemon->log_path, text_format(arena, "%s.1", daemon->log_path));
    *log = open(daemon->log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (*log < 0)
        return fail_errno("%s", daemon->log_path);
    daemon->log_start = lseek(*log, 0, SEEK_END);
    return ok();
}

static int enter_directory(void *context) {
    const Daemon *daemon = context;
    return chdir(daemon->directory ? daemon->directory : "/");
}

Result daemon_start(Daemon *daemon) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int log = -1, folder = -1;
    daemon->started_at = monotonic_ms();
    TRY(open_log(arena, daemon, &log));
    LIST(ChildFd) fds = {0};
    PUSH(arena, &fds, (ChildFd){log, STDOUT_FILENO});
    PUSH(arena, &fds, (ChildFd){log, STDERR_FILENO});
    if (daemon->inherited_folder) {
        folder = open(daemon->inherited_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0)
            return fail_errno("%s", daemon->inherited_folder);
        PUSH(arena, &fds, (ChildFd){folder, 3});
    }
    if (daemon->lock > 0)
        PUSH(arena, &fds, (ChildFd){daemon->lock, 4});
    ChildPlan plan = {
        .argv = daemon->argv,
        .environment = daemon->environment,
        .inherit_environment = true,
        .fds = fds.items,
        .fd_count = fds.count,
        .change_user = daemon->account != NULL,
        .uid = daemon->account ? daemon->account->uid : 0,
        .gid = daemon->account ? daemon->account->gid : 0,
        .own_session = true,
        .parent_death_signal = daemon->stop_signal,
        .prepare = enter_directory,
        .context = daemon,
    };
    TRY(in_context(child_start(&plan, &daemon->child), "starting the %s", daemon->name));
    if (!daemon->pid_path)
        return ok();
    return file_replace(daemon->pid_path, bytes_of(text_format(arena, "%d\n", daemon->child.pid)), 0644);
}

/* The last lines that it logged since it was started; of a JSON line, only the message. */
static const char *last_words(Arena *arena, const Daemon *daemon) {
    AUTO_CLOSE int log = open(daemon->log_path, O_RDONLY | O_CLOEXEC);
    off_t from = lseek(log, 0, SEEK_END) - 4 * KIB;
    Bytes tail = {0};
    if (lseek(log, from > daemon->log_start ? from : daemon->log_start, SEEK_SET) < 0 ||
        failed(fd_read_all(arena, log, MIB, &tail)))
        return "";
    Texts lines = {0};
    for (Bytes line; bytes_split(&tail, '\n', &line);) {
        Json *entry = NULL;
        const char *message =
            succeeded(json_parse(arena, line, &entry)) ? json_get_text(entry, "message") : NULL;
        if (line.size > 0)
            PUSH(arena, &lines, message ? message : text_from(arena, line));
    }
    if (lines.count > 2)
        lines = (Texts){lines.items + lines.count - 2, 2};
    return texts_join(arena, lines, "; ");
}

Result daemon_check(Loop *loop, Daemon *daemon) {
    if (daemon->child.pid > 0 && !child_wait(loop, &daemon->child, 0))
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    const Child *child = &daemon->child;
    return fail(REASON_UNAVAILABLE, "the %s ended with %s %d (see %s): %s", daemon->name,
                child->signal ? "signal" : "exit code", child->signal ? child->signal : child->exit_code,
                daemon->log_path, last_words(arena, daemon));
}

void daemon_stop(Loop *loop, Daemon *daemon) {
    if (daemon->child.pid > 0)
        child_stop(loop, &daemon->child, daemon->stop_signal, STOP_GRACE_MS);
    if (daemon->started_at && daemon->pid_path)
        (void)unlink(daemon->pid_path);
}
