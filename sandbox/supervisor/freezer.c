#include "sandbox/supervisor/freezer.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATIENCE_MS (30 * SECOND_MS)
/* For a thread that sleeps through signals. It may be waiting for a child that has been stopped. */
#define DEEP_SLEEP_PATIENCE_MS 200
#define EAGER_ROUNDS 8
#define TURN_FIRST_MS 4
#define TURN_MAX_MS 500
#define SHELL_NUMBER 1
#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))

Result freezer_open(Slot *slot, Freezer *freezer) {
    *freezer = (Freezer){.slot = slot, .arena = arena_new()};
    freezer->proc = open(text_format(slot->arena, "/proc/%d/root/proc", slot->shell_pid),
                         O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Only a shell that is still alive proves that the number was its own. */
    if (freezer->proc < 0 || !slot_running(slot))
        return fail(REASON_SANDBOX_UNAVAILABLE, "The sandbox ended before it had its files.");
    return ok();
}

void freezer_close(Freezer *freezer) {
    fd_close(&freezer->proc);
    arena_free(freezer->arena);
}

static bool pids_contain(Pids pids, pid_t pid) {
    for (size_t i = 0; i < pids.count; i++)
        if (pids.items[i] == pid)
            return true;
    return false;
}

/* The rest of a line of a status file; empty if the process has gone. */
static const char *status_field(Arena *arena, Bytes status, const char *name) {
    const char *label = text_format(arena, "\n%s:\t", name);
    const char *found = status.size ? strstr(status.data, label) : NULL;
    return found ? text_before(arena, found + strlen(label), "\n") : "";
}

static Bytes read_status(Arena *arena, int folder, const char *path) {
    Bytes status;
    return succeeded(file_read_at(arena, folder, path, 64 * KIB, &status)) ? bytes_copy(arena, status)
                                                                           : BYTES("");
}

/* Without a cgroup. */

static void send_signal(const Freezer *freezer, pid_t number, int signal) {
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    AUTO_CLOSE int process = openat(freezer->proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    syscall(SYS_pidfd_send_signal, process, signal, NULL, 0);
}

static int compare_pids(const void *left, const void *right) {
    return *(const pid_t *)left - *(const pid_t *)right;
}

static Pids numbers_in(Arena *arena, int folder, const char *path) {
    Texts names = {0};
    ignore(directory_list_at(arena, folder, path, &names));
    Pids numbers = {0};
    int64_t number = 0;
    for (size_t i = 0; i < names.count; i++)
        if (text_to_int(names.items[i], &number))
            PUSH(arena, &numbers, (pid_t)number);
    if (numbers.count > 0)
        qsort(numbers.items, numbers.count, sizeof(pid_t), compare_pids);
    return numbers;
}

typedef struct {
    bool stopping; /* some thread has stopped, or is about to */
    bool awake;    /* some thread has not */
} Activity;

static Activity activity_of(const Freezer *freezer, pid_t number, bool patient) {
    AUTO_ARENA Arena *arena = arena_new();
    Pids threads = numbers_in(arena, freezer->proc, text_format(arena, "%d/task", number));
    Activity activity = {0};
    for (size_t i = 0; i < threads.count; i++) {
        Bytes status = read_status(arena, freezer->proc,
                                   text_format(arena, "%d/task/%d/status", number, threads.items[i]));
        char state = *status_field(arena, status, "State");
        uint64_t pending = strtoull(status_field(arena, status, "ShdPnd"), NULL, 16) &
                           ~strtoull(status_field(arena, status, "SigBlk"), NULL, 16);
        activity.stopping |= state == 'T' || (pending & (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP)));
        activity.awake |= state == 'R' || state == 'S' || (state == 'D' && patient);
    }
    return activity;
}

/* True if it was still, and not new. */
static bool stop(Freezer *freezer, pid_t number, bool patient) {
    Activity activity = activity_of(freezer, number, patient);
    bool ours = pids_contain(freezer->stopped, number) || pids_contain(freezer->held, number);
    bool known = pids_contain(freezer->present, number);
    if (!known)
        PUSH(freezer->arena, &freezer->present, number);
    if (!ours && !activity.stopping)
        PUSH(freezer->arena, &freezer->stopped, number);
    if (!activity.stopping && (activity.awake || !ours))
        send_signal(freezer, number, SIGSTOP);
    return known && !activity.awake;
}

/* Parents stop first and go on last, so that one with job control does not see its child stop. But the
 * sandbox's shell stops after all the others, which may be waiting for its answer. */
static bool stop_each(Freezer *freezer, bool patient) {
    AUTO_ARENA Arena *arena = arena_new();
    Pids numbers = numbers_in(arena, freezer->proc, ".");
    bool still = true;
    for (size_t i = 1; i < numbers.count; i++)
        still &= stop(freezer, numbers.items[i], patient);
    return numbers.count <= 1 || (still && stop(freezer, SHELL_NUMBER, patient));
}

static Pids pids_copy(Arena *arena, Pids pids) {
    Pids copy = {0};
    for (size_t i = 0; i < pids.count; i++)
        PUSH(arena, &copy, pids.items[i]);
    return copy;
}

static void continue_each(Freezer *freezer) {
    for (size_t i = freezer->stopped.count; i > 0; i--)
        send_signal(freezer, freezer->stopped.items[i - 1], SIGCONT);
    AUTO_ARENA Arena *old = freezer->arena;
    freezer->arena = arena_new();
    freezer->stopped = freezer->present = (Pids){0};
    freezer->held = pids_copy(freezer->arena, freezer->held);
    freezer->older = pids_copy(freezer->arena, freezer->older);
}

/* Either way. */

static void wait_a_moment(Loop *loop, int round) {
    if (round < EAGER_ROUNDS)
        task_yield(loop);
    else
        signal_wait(loop, &(Signal){0}, 1);
}

static bool stop_all(Freezer *freezer) {
    int64_t start = monotonic_ms();
    for (int round = 0; !stop_each(freezer, monotonic_ms() - start < DEEP_SLEEP_PATIENCE_MS); round++) {
        if (monotonic_ms() - start > PATIENCE_MS)
            return false;
        wait_a_moment(freezer->slot->host->loop, round);
    }
    return true;
}

/* A process does not freeze while the shell is answering one of its calls, and the shell may freeze first. So
 * each try is short, and then the shell gets as long to finish. */
static bool freeze_group(const Cgroup *cgroup, Loop *loop) {
    int64_t give_up = monotonic_ms() + PATIENCE_MS;
    for (int64_t turn = 0; monotonic_ms() < give_up;) {
        turn = pause_after(turn, TURN_FIRST_MS, TURN_MAX_MS);
        if (log_failure(cgroup_freeze(cgroup), "freezing a session"))
            return false;
        int64_t turn_ends = monotonic_ms() + turn;
        for (int round = 0; round == 0 || monotonic_ms() <= turn_ends; round++) {
            if (round > 0)
                wait_a_moment(loop, round);
            if (cgroup_is_frozen(cgroup))
                return true;
        }
        cgroup_thaw(cgroup);
        signal_wait(loop, &(Signal){0}, turn);
    }
    return false;
}

Result freezer_freeze(Freezer *freezer) {
    const Slot *slot = freezer->slot;
    if (cgroup_can_freeze(&slot->cgroup) ? freeze_group(&slot->cgroup, slot->host->loop) : stop_all(freezer))
        return ok();
    return fail(REASON_TIMEOUT, "The session's processes could not be paused to exchange its files.");
}

void freezer_thaw(Freezer *freezer) {
    if (cgroup_can_freeze(&freezer->slot->cgroup))
        cgroup_thaw(&freezer->slot->cgroup);
    else
        continue_each(freezer);
}

static pid_t number_in_sandbox(pid_t pid) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes status = read_status(arena, AT_FDCWD, text_format(arena, "/proc/%d/status", pid));
    const char *last = strrchr(status_field(arena, status, "NSpid"), '\t');
    return last ? (pid_t)strtol(last, NULL, 10) : -1;
}

Result freezer_hold(Freezer *freezer, pid_t spared) {
    const Slot *slot = freezer->slot;
    if (!cgroup_can_freeze(&slot->cgroup)) {
        Pids stopped = freezer->stopped;
        freezer->stopped = (Pids){0};
        freezer->older = freezer->present;
        for (size_t i = 0; i < stopped.count; i++) {
            pid_t number = stopped.items[i];
            PUSH(freezer->arena,
                 number == SHELL_NUMBER || number == spared ? &freezer->stopped : &freezer->held, number);
        }
        return ok();
    }
    AUTO_ARENA Arena *arena = arena_new();
    Pids members = cgroup_members(arena, &slot->cgroup), others = {0};
    if (!pids_contain(members, slot->shell_pid))
        return fail(REASON_SANDBOX_UNAVAILABLE, "The session's processes could not be listed.");
    for (size_t i = 0; i < members.count; i++) {
        pid_t pid = members.items[i];
        if (pid == slot->shell_pid || number_in_sandbox(pid) == spared)
            PUSH(freezer->arena, &freezer->older, pid);
        else
            PUSH(arena, &others, pid);
    }
    return cgroup_hold(&slot->cgroup, others);
}

/* A frozen process that is killed runs no more of its own code. */
Result freezer_release(Freezer *freezer, bool kills_newer) {
    const Cgroup *cgroup = &freezer->slot->cgroup;
    AUTO_ARENA Arena *arena = arena_new();
    bool by_cgroup = cgroup_can_freeze(cgroup);
    Pids present = by_cgroup ? cgroup_members(arena, cgroup) : freezer->present;
    for (size_t i = 0; kills_newer && i < present.count; i++) {
        pid_t pid = present.items[i];
        if (pids_contain(freezer->older, pid))
            continue;
        if (by_cgroup)
            kill(pid, SIGKILL);
        else if (pid != SHELL_NUMBER)
            send_signal(freezer, pid, SIGKILL);
    }
    for (size_t i = 0; i < freezer->held.count; i++)
        PUSH(freezer->arena, &freezer->stopped, freezer->held.items[i]);
    freezer->held = freezer->older = (Pids){0};
    return by_cgroup ? cgroup_release_held(cgroup) : ok();
}
