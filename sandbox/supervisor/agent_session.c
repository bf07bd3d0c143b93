#include "sandbox/supervisor/agent_session.h"

#include "lib/base/file.h"
#include "lib/wire/started.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/protocol.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

Result agent_session_open(SandboxJob *job, AgentSession *agent) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno("socketpair");
    AUTO_CLOSE int shells = ends[0], workers = ends[1];
    TRY(content_in_memory(NULL, 0, &agent->starts));
    agent->lives = true;
    TRY(shell_send(job->slot->control, &(ShellMessage){.type = SHELL_STARTS}, agent->starts));
    TRY(shell_send(job->slot->control, &(ShellMessage){.type = SHELL_TERMINAL}, shells));
    return peer_send(job->peer, &(Frame){FRAME_TERMINAL, .has_fd = true, .fd = workers});
}

/* The shell is process 1, and leaves no other once the agent has ended. */
static bool has_programs(const Slot *slot) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0};
    ignore(directory_list_at(arena, AT_FDCWD, text_format(arena, "/proc/%d/root/proc", slot->shell_pid),
                             &names));
    int64_t number = 0;
    for (size_t i = 0; i < names.count; i++)
        if (text_to_int(names.items[i], &number) && number > 1)
            return true;
    return false;
}

bool agent_session_renews(AgentSession *agent, const Slot *slot) {
    if (!agent->lives)
        return false;
    agent->lives = has_programs(slot);
    return true;
}

/* The shell may be in the middle of a line, whose program has then not started. */
Result agent_session_report(Arena *arena, const AgentSession *agent, Outputs *outputs) {
    struct stat status;
    if (agent->starts < 0)
        return ok();
    if (fstat(agent->starts, &status) < 0)
        return fail_errno("the record of started programs");
    if (status.st_size <= agent->recorded)
        return ok();
    Bytes lines;
    TRY(content_read(arena, agent->starts, agent->recorded,
                     (size_t)MIN(status.st_size - agent->recorded, STARTED_UNCONFIRMED_MAX), &lines));
    const char *last = memrchr(lines.data, '\n', lines.size);
    if (last) {
        outputs->started = (Bytes){lines.data, (size_t)(last - lines.data) + 1};
        outputs->started_from = agent->recorded;
    }
    return ok();
}
