#include "sandbox/worker/job.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/wire/link.h"
#include "sandbox/worker/relay.h"
#include "sandbox/worker/sessions.h"
#include "sandbox/worker/supervisor.h"

#include <fcntl.h>
#include <sys/socket.h>

void job_stop(WorkerJob *job, Reason reason) {
    if (reason == REASON_LEASE_LAPSED)
        job->lease_until = 0;
    http_cancel(&job->stopped);
    signal_wake_all(&job->changed);
}

void jobs_abandon(Worker *worker) {
    for (MapCursor at = {0}; map_next(worker->jobs, &at);)
        job_stop(at.value, REASON_LEASE_LAPSED);
}

bool job_is_step_of(const WorkerJob *job, const Grant *opening) {
    const Grant *grant = &job->grant;
    return grant->session && grant->session->kind == opening->session->kind &&
           text_equal(grant->session->id, opening->session->id) && text_equal(grant->org, opening->org) &&
           text_equal(grant->run_id, opening->run_id);
}

static Result tell(WorkerJob *job, const Frame *frame) {
    return frame_send(job->worker->loop, job->socket, frame, SUPERVISOR_TIMEOUT_MS);
}

static Result next_frame(WorkerJob *job, Arena *arena, Frame *frame) {
    for (bool readable = false; !readable;) {
        int64_t lease_left = job->lease_until - monotonic_ms();
        if (lease_left <= 0)
            return fail(REASON_WORKER_LOST, "its lease lapsed");
        if (job->stopped.cancelled && !job->cancel_sent) {
            job->cancel_sent = true;
            /* The supervisor may have ended the op already; what it said is still to be read. */
            ignore(tell(job, &(Frame){.type = FRAME_CANCEL}));
        } else if (job->paused != (job->calls_waiting > 0)) {
            job->paused = !job->paused;
            ignore(tell(job, &(Frame){.type = job->paused ? FRAME_PAUSE : FRAME_RESUME}));
        } else {
            readable = signal_wait_fd(job->worker->loop, &job->changed, job->socket, lease_left);
        }
    }
    return frame_receive(job->worker->loop, arena, job->socket, SUPERVISION_FRAME_MAX, SUPERVISOR_TIMEOUT_MS,
                         frame);
}

/* No program starts while the supervisor needs something, so another worker may yet take the op. */
static Result supply(WorkerJob *job, const Frame *need) {
    bool image = need->type == FRAME_NEED_IMAGE;
    AUTO_CLOSE int fd = -1;
    Result fetched = image ? job_fetch_image(job, &fd) : job_fetch_blobs(job, need->parts[0], &fd);
    if (fetched.reason == REASON_IMAGE_INVALID)
        return fetched;
    if (failed(fetched) && job->stopped.cancelled && job->lease_until)
        return fail_plainly(REASON_CANCELLED);
    if (failed(fetched))
        return fail(REASON_WORKER_UNAVAILABLE, "The worker could not fetch the op's %s: %s",
                    image ? "image" : "files", fetched.message);
    ignore(tell(job, &(Frame){image ? FRAME_IMAGE : FRAME_BLOBS, .has_fd = true, .fd = fd}));
    return ok();
}

static Result take_link(WorkerJob *job, int lent) {
    int link = fcntl(lent, F_DUPFD_CLOEXEC, 0);
    if (link < 0)
        return fail(REASON_WORKER_LOST, "The worker has run out of descriptors.");
    if (grant_in_process_session(&job->grant)) {
        session_take_link(job, link);
    } else {
        job->link = link;
        task_group_spawn(job->worker->loop, &job->relay, job_relay, job);
    }
    return ok();
}

static Result converse(WorkerJob *job, Frame *last) {
    ignore(tell(job, &(Frame){FRAME_RUN, {job->grant_text, job->request, job->delta}}));
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Result heard = next_frame(job, arena, last);
        if (failed(heard))
            return fail(REASON_WORKER_LOST, "The op's sandbox was lost: %s", heard.message);
        if (last->type == FRAME_NEED_BLOBS || last->type == FRAME_NEED_IMAGE) {
            TRY(supply(job, last));
        } else if (last->type == FRAME_OUTPUT) {
            job_pass_output(job, last);
        } else if (last->type == FRAME_SESSION) {
            TRY(session_follow(job, last->fd));
        } else if (last->type == FRAME_TERMINAL) {
            TRY(session_take_terminal(job, last->fd));
        } else if (last->type == FRAME_LINK && job->link < 0) {
            TRY(take_link(job, last->fd));
        } else {
            arena_adopt(job->arena, arena);
            arena = NULL;
            return ok();
        }
    }
}

/* Whatever happens, the connection is closed at the end, and that kills a sandbox that still runs. */
static Result carry_out(WorkerJob *job, Frame *last) {
    Worker *worker = job->worker;
    if (worker->stopping)
        return fail(REASON_OVERLOADED, "The worker is stopping.");
    TRY(grant_peek(job->arena, job->grant_text, &job->grant));
    Result connected = frame_connect(worker->loop, worker->options.supervisor_socket, &job->socket);
    if (failed(connected))
        return fail(REASON_WORKER_UNAVAILABLE, "The worker cannot reach its supervisor: %s",
                    connected.message);
    Result conversed = converse(job, last);
    job->conversed = true;
    signal_wake_all(&job->changed);
    fd_close(&job->socket);
    run_used(worker, job->grant.org, job->grant.run_id);
    return conversed;
}

static Result deliver_refusal(WorkerJob *job, Result refusal) {
    /* The grant was sent again after this worker had given it up, so nobody knows how its one use went. */
    Reason reason = refusal.reason == REASON_GRANT_REPLAYED ? REASON_WORKER_LOST : refusal.reason;
    Parcel parcel = {PARCEL_REFUSED,
                     {job->grant_text, bytes_of(reason_name(reason)), bytes_of(refusal.message)}};
    return report_deliver(job->worker, job->gateway_id, &parcel, -1);
}

static Result deliver(WorkerJob *job, const Frame *last) {
    if (last->type == FRAME_NEED_WORKSPACE)
        return report_deliver(job->worker, job->gateway_id,
                              &(Parcel){PARCEL_NEED_WORKSPACE, {job->grant_text, last->parts[0]}}, -1);
    if (last->type != FRAME_REPORT)
        return deliver_refusal(job, refusal_of(last));
    Parcel report = {PARCEL_REPORT, {job->grant_text, last->parts[0], last->parts[1], last->parts[2]}};
    Result delivered = report_deliver(job->worker, job->gateway_id, &report, last->has_fd ? last->fd : -1);
    if (failed(delivered) || job->lease_until <= monotonic_ms())
        session_doubt_step(job);
    if (succeeded(delivered) || call_may_be_retried(delivered) || delivered.reason == REASON_LEASE_LAPSED)
        return delivered;
    if (!job->grant.session && job->grant.network == NETWORK_OFF)
        return deliver_refusal(job, in_context(delivered, "The op ran, but its result could not be stored"));
    return deliver_refusal(job, fail(REASON_OUTCOME_UNKNOWN,
                                     "The op ran and may have taken effect, so do not send it again. Its "
                                     "result could not be stored: %s",
                                     delivered.message));
}

static void run_job(void *context) {
    WorkerJob *job = context;
    Frame last = {0};
    Result carried = carry_out(job, &last);
    if (failed(carried)) /* the supervisor may have sent a report that nobody read */
        session_doubt_step(job);
    task_group_wait(job->worker->loop, &job->output_sender);
    log_failure(failed(carried) ? deliver_refusal(job, carried) : deliver(job, &last), "delivering a result");
    map_remove(job->worker->jobs, hash_bytes(&job->grant_hash));
    signal_wake_all(&job->worker->job_ended);
    if (job->link >= 0 && !job->grant.session)
        shutdown(job->link, SHUT_RDWR);
    task_group_wait(job->worker->loop, &job->relay);
    fd_close(&job->link);
    arena_free(job->arena);
}

void job_accept(Worker *worker, const char *gateway_id, Arena *arena, const Parcel *assignment) {
    WorkerJob *job = NEW(arena, WorkerJob);
    *job = (WorkerJob){
        .worker = worker,
        .arena = arena,
        .gateway_id = text_copy(arena, gateway_id),
        .grant_text = assignment->parts[0],
        .grant_hash = hash_of(assignment->parts[0]),
        .request = assignment->parts[1],
        .delta = assignment->parts[2],
        .accepted_at = monotonic_ms(),
        .socket = -1,
        .link = -1,
        .unsent = {buffer_new(LIVE_OUTPUT_MAX), buffer_new(LIVE_OUTPUT_MAX)},
    };
    if (map_get(worker->jobs, hash_bytes(&job->grant_hash)) ||
        !text_to_int(assignment->parts[3].data, &job->lease_ms)) {
        arena_free(arena);
        return;
    }
    job->lease_until = job->accepted_at + job->lease_ms;
    map_put(worker->jobs, hash_bytes(&job->grant_hash), job);
    task_spawn(worker->loop, run_job, job);
}
