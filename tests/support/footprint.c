#include "tests/support/footprint.h"

#include "tests/support/command.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int64_t occurrences(const char *text, char wanted) {
    int64_t count = 0;
    for (; (text = strchr(text, wanted)); text++)
        count++;
    return count;
}

int64_t cgroups_beside(const char *cgroup) {
    if (!cgroup)
        return 0;
    const char *pattern = format("*/%s*", path_directory(test_arena(), cgroup));
    return occurrences(run("find", "/sys/fs/cgroup", "-type", "d", "-path", pattern).out, '\n');
}

int64_t supervised_cgroups(const Supervised *rig) {
    return cgroups_beside(rig->cgroup);
}

static int64_t descriptors_of(const char *process) {
    Texts fds = entries_of(format("%s/fd", process));
    int64_t count = 0;
    for (size_t i = 0; i < fds.count; i++) {
        char target[8] = "";
        count += readlink(format("%s/fd/%s", process, fds.items[i]), target, sizeof target - 1) > 0 &&
                 !text_starts_with(target, "user:");
    }
    return count;
}

Footprint process_footprint(pid_t pid) {
    const char *process = format("/proc/%d", pid);
    const char *resident = strstr(read_file(format("%s/status", process)), "RssAnon:");
    cr_assert(resident);
    return (Footprint){
        .descriptors = descriptors_of(process),
        .mounts = occurrences(read_file(format("%s/mountinfo", process)), '\n'),
        .children = occurrences(read_file(format("%s/task/%d/children", process, pid)), ' '),
        .memory_bytes = strtoll(resident + strlen("RssAnon:"), NULL, 10) * KIB,
    };
}

Footprint supervised_footprint(const Supervised *rig) {
    Footprint footprint = process_footprint(rig->child.pid);
    footprint.cgroups = supervised_cgroups(rig);
    footprint.folders = (int64_t)entries_of(format("%s/state/work", rig->folder)).count;
    return footprint;
}

static void interrupt_op(Supervised *rig, Reason how) {
    Grant usual = rig->grant;
    rig->grant.live = true;
    rig->grant.timeout_ms = how == REASON_TIMEOUT ? 5 : MINUTE_MS;

    Exchange *exchange = exchange_prepare(rig, exec_op(TEXTS("/usr/bin/tail", "-f", "/etc/hostname")));
    rig->grant = usual;
    exchange_send(exchange);
    if (how != REASON_TIMEOUT)
        exchange_await_output(exchange, "sandbox");
    if (how == REASON_CANCELLED)
        assert_ok(frame_send(test_loop(), exchange->socket, &(Frame){.type = FRAME_CANCEL}, MINUTE_MS));
    if (how == REASON_CONNECTION_RESET)
        fd_close(&exchange->socket);
    else
        assert_fails(exchange_finish(exchange).outcome, how, "");
}

void supervised_mixed_op(Supervised *rig, int round) {
    const Reason interruptions[] = {REASON_TIMEOUT, REASON_CANCELLED, REASON_CONNECTION_RESET};
    int turn = round % 6;
    if (turn == 0)
        assert_ok(supervised_op(
                      rig, json("{'op':'artifact_write','args':{'path':'output/a','content':'%d'}}", round))
                      .outcome);
    else if (turn == 1)
        cr_assert_str_eq(supervised_output(rig, exec_op(TEXTS("/usr/bin/cat", "output/a"))),
                         format("%d", round - 1));
    else if (turn == 2)
        assert_fails(supervised_op(rig, exec_op(TEXTS("/usr/bin/wc"))).outcome, REASON_EXECUTABLE_NOT_ALLOWED,
                     "");
    else
        interrupt_op(rig, interruptions[turn - 3]);
}
