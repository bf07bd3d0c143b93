#include "sandbox/supervisor/job.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/hints.h"
#include "sandbox/supervisor/sessions.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void job_fail(SandboxJob *job, Result why) {
    if (succeeded(job->outcome))
        job->outcome = why;
}

Result blame_full_disk(Result result, Reason reason) {
    if (succeeded(result) || result.error != ENOSPC)
        return result;
    return fail(reason, "The worker's own disk is full; an operator must make room.");
}

void job_add_violation(SandboxJob *job, Violation violation) {
    if (job->violations.count < VIOLATIONS_MAX)
        PUSH(job->arena, &job->violations, violation);
}

/* The shell checks these bytes against the grant's hash as it copies them. */
static Result fetch_content(SandboxJob *job, int *content) {
    const Grant *grant = &job->order.grant;
    if (!hash_present(grant->content_hash) || grant->content_size == 0)
        return ok();
    BlobNeed need = {grant->content_hash, grant->content_size};
    return peer_fetch_blobs(job->arena, job->peer, (BlobNeeds){&need, 1}, content);
}

Result job_open_link(SandboxJob *job, Link *link) {
    Slot *slot = job->slot;
    TRY(slot_link(slot, job->supervisor->links));
    *link = slot->link;
    slot->link = (Link){0};
    TRY(link_assign(link, &job->order.grant));
    ShellMessage message = {.type = SHELL_LINK};
    memcpy(message.text, link->url, sizeof link->url);
    return shell_send(slot->control, &message, link->token_fd);
}

static Result attach_link(SandboxJob *job) {
    TRY(job_open_link(job, &job->link));
    TRY(peer_send(job->peer, &(Frame){FRAME_LINK, .has_fd = true, .fd = job->link.worker_fd}));
    fd_close(&job->link.worker_fd);
    return ok();
}

Result job_release(SandboxJob *job, int content) {
    const AdmittedOp *order = &job->order;
    if (poll(&(struct pollfd){.fd = job->peer.socket, .events = POLLIN}, 1, 0) > 0)
        return fail_plainly(REASON_CANCELLED);
    AUTO_CLOSE int file = -1;
    TRY(content_in_memory((Bytes[]){order->grant_text, order->request}, 2, &file));
    if (content >= 0)
        TRY(shell_send(job->slot->control, &(ShellMessage){.type = SHELL_CONTENT}, content));
    job->started_at = monotonic_ms();
    job->deadline = job->started_at + order->grant.timeout_ms;
    ShellMessage message = {SHELL_RELEASE, (int64_t)order->grant_text.size, order->admitted_at};
    return shell_send(job->slot->control, &message, file);
}

Result job_enter_snapshot(SandboxJob *job) {
    return blame_full_disk(workspace_cache_enter(&job->supervisor->workspaces, &job->order.grant,
                                                 job->order.delta, job->peer, &job->snapshot),
                           REASON_WORKER_UNAVAILABLE);
}

static Result set_up(SandboxJob *job) {
    Supervisor *supervisor = job->supervisor;
    const Grant *grant = &job->order.grant;
    int content = -1;
    TRY(job_enter_snapshot(job));
    TRY(fetch_content(job, &content));
    TRY(blame_full_disk(pools_enter(&supervisor->pools, &job->plan, job->peer, &job->pool),
                        REASON_WORKER_UNAVAILABLE));
    TRY(pool_take(job->pool, &job->slot));
    TRY(slot_mount_workspace(job->slot, job->snapshot.tree, op_spec(grant->op)->workspace));
    if (grant->network != NETWORK_OFF)
        TRY(attach_link(job));
    return job_release(job, content);
}

void job_open_captures(SandboxJob *job) {
    const Grant *grant = &job->order.grant;
    bool runs_program = op_spec(grant->op)->runs_program;
    int64_t inline_max = runs_program ? grant->max_output_bytes : ANSWER_BYTES_MAX(grant);
    int64_t kept_max = runs_program ? grant->stdio_max_bytes : inline_max;
    job->captures[0] = capture_new("stdout", inline_max, kept_max);
    job->captures[1] = capture_new("stderr", inline_max, kept_max);
    job->captures[0].whole_words = job->captures[1].whole_words = grant->redacted;
}

void job_blame_full_place(SandboxJob *job) {
    const char *full = job->exited && job->wait_status != 0 ? slot_full_place(job->slot) : NULL;
    if (full)
        job_fail(job, fail(REASON_QUOTA_EXCEEDED,
                           "The program filled %s and failed; write less, or fewer files.", full));
}

/* A program meets a limit as an errno or a signal; the agent is told which limit it was. */
static void blame_limits(SandboxJob *job) {
    const Limits *limits = &job->plan.limits;
    if (cgroup_ran_out_of_memory(&job->slot->cgroup))
        job_fail(
            job,
            fail(REASON_MEMORY_LIMIT,
                 "The op needed more than its %lld bytes of memory and was stopped; work on less at once.",
                 (long long)limits->memory_max_bytes));
    if (!job->ended)
        job_fail(job, fail(REASON_SANDBOX_UNAVAILABLE, "The sandbox was killed from outside."));
    job_blame_full_place(job);
}

/* A failed op's files may be half written, so only its logs join the workspace. */
static void harvest(SandboxJob *job) {
    bool carried_out = succeeded(job->outcome);
    job->harvest.tree = job->snapshot.tree;
    job->harvest.of_program = op_spec(job->order.grant.op)->runs_program;
    job->harvest.stopped = op_left_unfinished(job->order.grant.op, job->outcome.reason);
    job->harvest.areas[AREA_OUTPUT] = carried_out || job->harvest.stopped;
    job->harvest.areas[AREA_STATE] = carried_out;
    job->harvest.areas[AREA_LOGS] = carried_out || job->harvest.of_program;
    Result harvested = slot_tear_down(job->slot, job->abandoned ? NULL : &job->harvest);
    if (failed(harvested)) {
        job_fail(job, blame_full_disk(harvested, REASON_WORKER_LOST));
        job->harvest.changes = job->harvest.unfinished = (WorkspaceDelta){0};
        fd_close(&job->harvest.pack);
    } else if (job->harvest.overflow.reason == REASON_QUOTA_EXCEEDED) {
        job_fail(job, job->harvest.overflow);
    }
}

/* The snapshot is left first, so that the run's next op can change its tree in place. */
void job_conclude(SandboxJob *job) {
    Frame report;
    if (!job->abandoned && !log_failure(job_report(job, &report), "writing a report")) {
        workspace_cache_remember(&job->snapshot, job->harvest.changes, job->harvest.pack);
        workspace_cache_leave(&job->supervisor->workspaces, &job->snapshot);
        log_failure(peer_send(job->peer, &report), "sending a report");
    }
    capture_free(&job->captures[0]);
    capture_free(&job->captures[1]);
    fd_close(&job->harvest.pack);
}

static void carry_out(SandboxJob *job) {
    slot_unstage(job->slot); /* while the op runs, so that its answer does not wait for this */
    job->outputs = job->slot->outputs;
    job_open_captures(job);
    job_monitor(job);
    link_close(&job->link, job->arena, &job->violations);
    blame_limits(job);
    harvest(job);
    hints_add(job);
    job_conclude(job);
    slot_free(job->slot);
}

static void refuse(SandboxJob *job, Result why) {
    link_close(&job->link, job->arena, &job->violations);
    if (job->slot && !job->session)
        slot_discard(job->slot);
    if (job->snapshot.unknown) {
        ignore(peer_send(job->peer, &(Frame){FRAME_NEED_WORKSPACE, {hash_bytes(&job->snapshot.newest)}}));
        return;
    }
    if (why.reason == REASON_INTERNAL || why.reason == REASON_NOT_FOUND)
        why = sandbox_unbuilt(why);
    if (why.reason != REASON_CANCELLED)
        log_failure(why, "refusing an op");
    peer_refuse(job->peer, why);
}

/* A failure means that no program was started. */
static Result serve(SandboxJob *job, const Frame *frame) {
    TRY(admit(job->arena, &job->supervisor->admission, frame, wall_ms(), &job->order));
    TRY(plan_make(job->arena, &job->order.grant, &job->plan));
    if (job->order.grant.session)
        return step_serve(job);
    TRY(set_up(job));
    carry_out(job);
    return ok();
}

void job_serve(Supervisor *supervisor, Peer peer, const Frame *frame) {
    AUTO_ARENA Arena *arena = arena_new();
    SandboxJob job = {.arena = arena,
                      .supervisor = supervisor,
                      .peer = peer,
                      .outcome = ok(),
                      .harvest = {.arena = arena, .pack = -1}};
    Result served = serve(&job, frame);
    if (failed(served))
        refuse(&job, served);
    workspace_cache_leave(&supervisor->workspaces, &job.snapshot);
    if (job.pool)
        pool_leave(job.pool);
}
