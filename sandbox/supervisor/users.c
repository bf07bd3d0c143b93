#include "sandbox/supervisor/users.h"

#include "lib/base/file.h"
#include "lib/process/child.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SUPERVISORS_MAX 64

/* A container may map too few ids. */
static bool ids_exist(Arena *arena, const char *map_path, uint64_t first, uint64_t count) {
    Bytes map, line;
    if (failed(file_read(arena, map_path, MIB, &map)))
        return false;
    while (bytes_split(&map, '\n', &line)) {
        char *rest = text_from(arena, line);
        uint64_t inside = strtoull(rest, &rest, 10);
        (void)strtoull(rest, &rest, 10);
        if (first >= inside && first + count <= inside + strtoull(rest, NULL, 10))
            return true;
    }
    return false;
}

/* An abstract socket's name is a lock that leaves no file behind. */
static int claim_block(uid_t first) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "capgate-uids-%u", first);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fd_take(&fd) : -1;
}

void users_open(Arena *arena, uid_t first_uid, Users *users) {
    *users = (Users){.keeper = geteuid() == 0 ? NOBODY : geteuid(), .claim = -1};
    users->all = NEW_ARRAY(arena, User, USERS_PER_SUPERVISOR);
    for (uid_t block = 0; geteuid() == 0 && block < SUPERVISORS_MAX && !users->distinct; block++) {
        uint64_t count = 1 + (uint64_t)(block + 1) * USERS_PER_SUPERVISOR;
        if (!ids_exist(arena, "/proc/self/uid_map", first_uid, count) ||
            !ids_exist(arena, "/proc/self/gid_map", first_uid, count))
            return;
        users->keeper = first_uid;
        users->first = first_uid + 1 + block * USERS_PER_SUPERVISOR;
        users->claim = claim_block(users->first);
        users->distinct = users->claim >= 0;
    }
}

static Result write_mapping(pid_t holder, uid_t keeper, User *user) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int process = open(text_format(arena, "/proc/%d", holder), O_PATH | O_CLOEXEC);
    Bytes line = bytes_of(text_format(arena, "%u %u 1", keeper, user->uid));
    TRY(file_write_at(process, "uid_map", line));
    TRY(file_write_at(process, "gid_map", line));
    int mapping = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    if (mapping < 0)
        return fail_errno("opening a user namespace");
    user->view = (BindOptions){.mapped = true, .mapping = mapping};
    return ok();
}

/* A mapping is a user namespace, which takes a process to make. */
static Result make_mapping(uid_t keeper, User *user) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("socketpair");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    char byte = 0;
    pid_t holder = fork();
    if (holder == 0) {
        close(ours);
        _exit(unshare(CLONE_NEWUSER) == 0 && write(theirs, &byte, 1) == 1 && read(theirs, &byte, 1) == 0);
    }
    if (holder < 0)
        return fail_errno("fork");
    fd_close(&theirs);
    Result made = read(ours, &byte, 1) == 1
                      ? write_mapping(holder, keeper, user)
                      : fail(REASON_SANDBOX_UNAVAILABLE, "no user namespace can be made");
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return made;
}

Result users_take(Users *users, User **taken) {
    for (uid_t i = 0; i < USERS_PER_SUPERVISOR; i++) {
        User *user = &users->all[i];
        if (user->taken)
            continue;
        user->uid = users->distinct ? users->first + i : users->keeper;
        if (!users->distinct)
            user->view = (BindOptions){0};
        else if (!user->view.mapped)
            TRY(make_mapping(users->keeper, user));
        user->taken = true;
        *taken = user;
        return ok();
    }
    return fail(REASON_OVERLOADED, "All %d sandbox uids are in use.", USERS_PER_SUPERVISOR);
}
