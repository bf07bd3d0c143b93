#include "sandbox/readiness/namespaces.h"

#include "lib/base/file.h"
#include "lib/process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REASON_NAME "user_namespaces_unavailable"

/* Returns an errno. AppArmor lets the user namespace be made, and refuses what is then done inside it. */
static int make_namespaces(Arena *arena) {
    /* Where even root cannot become nobody, it is root only of a user namespace, and is tried as it is. */
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0)
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    const char *map = text_format(arena, "0 %u 1", geteuid());
    if (unshare(CLONE_NEWUSER) != 0 || failed(file_write_at(AT_FDCWD, "/proc/self/uid_map", bytes_of(map))) ||
        unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNET | CLONE_NEWCGROUP) !=
            0)
        return errno ? errno : EPERM;
    return 0;
}

static int64_t read_setting(Arena *arena, const char *name) {
    Bytes text;
    int64_t value;
    bool known = succeeded(file_read(arena, path_join(arena, "/proc/sys", name), KIB, &text)) &&
                 text_to_int(text_from(arena, bytes_trim(text)), &value);
    return known ? value : -1;
}

Shortfall namespaces_diagnose(Arena *arena, int error, NamespaceSettings settings, const char *programs) {
    if (settings.namespaces_max == 0)
        return (Shortfall){REASON_NAME, "user namespaces are turned off (user.max_user_namespaces is 0)",
                           "sudo sysctl -w user.max_user_namespaces=16384"};
    if (settings.clone_allowed == 0)
        return (Shortfall){REASON_NAME,
                           "only root may make user namespaces (kernel.unprivileged_userns_clone is 0)",
                           "sudo sysctl -w kernel.unprivileged_userns_clone=1"};
    if (settings.apparmor_restricts == 1)
        return (Shortfall){
            REASON_NAME, "AppArmor bars user namespaces to programs without a profile, as Ubuntu 24.04 does",
            text_format(arena,
                        "load capgate's profile, from its source folder: sudo deploy/apparmor/install '%s'",
                        programs)};
    return (Shortfall){
        REASON_NAME, text_format(arena, "a user namespace cannot be made: %s", strerror(error)),
        "in a container, let it make user namespaces (Docker: --security-opt seccomp=unconfined "
        "--security-opt apparmor=unconfined --security-opt systempaths=unconfined)"};
}

bool namespaces_available(Arena *arena, Shortfall *shortfall) {
    pid_t child = fork();
    if (child == 0)
        _exit(make_namespaces(arena));
    int status = 0, error = errno;
    if (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child)
        error = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
    if (child > 0 && error == 0)
        return true;
    NamespaceSettings settings = {read_setting(arena, "kernel/apparmor_restrict_unprivileged_userns"),
                                  read_setting(arena, "kernel/unprivileged_userns_clone"),
                                  read_setting(arena, "user/max_user_namespaces")};
    const char *self = "/usr/bin/capgate";
    ignore(path_beside_self(arena, "capgate", &self));
    *shortfall = namespaces_diagnose(arena, error, settings, path_directory(arena, self));
    return false;
}
