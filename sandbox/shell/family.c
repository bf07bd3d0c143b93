#include "sandbox/shell/family.h"

#include "lib/base/file.h"
#include "lib/base/map.h"
#include "lib/wire/hash.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

typedef LIST(pid_t) Members;

/* Far above any real limit, and short of RLIM_INFINITY. */
Family family_of(const char *id) {
    Family family = 0;
    memcpy(&family, hash_of(bytes_of(id)).bytes, sizeof family);
    return family >> 2 | (Family)1 << 62;
}

void family_join(Family family) {
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){family, family});
}

/* The filter would hold a prlimit() of the shell for the shell's own answer. */
static Members members_of(Arena *arena, Family family) {
    Texts names = {0};
    ignore(directory_list_at(arena, AT_FDCWD, "/proc", &names));
    Members members = {0};
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid = 0;
        struct rlimit mark;
        if (text_to_int(names.items[i], &pid) && pid > 1 &&
            prlimit((pid_t)pid, RLIMIT_LOCKS, NULL, &mark) == 0 && mark.rlim_max == family)
            PUSH(arena, &members, (pid_t)pid);
    }
    return members;
}

bool family_lives(Family family) {
    AUTO_ARENA Arena *arena = arena_new();
    return members_of(arena, family).count > 0;
}

/* A member may fork while the others are being killed, so killing goes on until no new one is found. A child
 * that has yet to call setsid() has no group. */
void family_signal(Family family, pid_t leader, int number) {
    AUTO_ARENA Arena *arena = arena_new();
    Members members = members_of(arena, family);
    Map *reached = map_new_in(arena);
    for (size_t i = 0; leader && i < members.count; i++)
        if (members.items[i] == leader || getpgid(members.items[i]) == leader)
            map_put(reached, (Bytes){(const char *)&members.items[i], sizeof(pid_t)}, reached);
    if (leader && kill(-leader, number) < 0)
        kill(leader, number);
    for (bool found = true; found; members = found ? members_of(arena, family) : members) {
        found = false;
        for (size_t i = 0; i < members.count; i++)
            if (!map_put(reached, (Bytes){(const char *)&members.items[i], sizeof(pid_t)}, reached)) {
                kill(members.items[i], number);
                found = number == SIGKILL;
            }
    }
}
