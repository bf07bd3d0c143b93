#include "sandbox/worker/sessions.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/wire/link.h"
#include "sandbox/worker/agents.h"
#include "sandbox/worker/relay.h"
#include "sandbox/worker/supervisor.h"

#include <fcntl.h>
#include <sys/socket.h>

enum { LOOK_MS = 250 };

typedef struct {
    Arena *arena;
    Grant opening; /* not verified */
    Relay relay;
    TaskGroup relaying;
    int socket;
    const char *close_cause; /* why the supervisor is to close it */
    bool closed;
    bool gone;    /* without a report that is known to be committed, until a gateway has heard so */
    Hash doubted; /* a step's grant, until the supervisor has been told; see session_doubt_step() */
    int64_t doubted_accepted_at;
    Signal changed;
} FollowedSession;

/* Only the last step's changes are at stake, and an earlier step's report may be given up later. */
static void doubt(FollowedSession *session, const WorkerJob *step) {
    if (hash_present(session->doubted) && session->doubted_accepted_at > step->accepted_at)
        return;
    session->doubted = step->grant_hash;
    session->doubted_accepted_at = step->accepted_at;
}

static void close_session(FollowedSession *session, const char *cause) {
    if (session->close_cause)
        return;
    session->close_cause = text_copy(session->arena, cause);
    for (MapCursor at = {0}; map_next(session->relay.worker->jobs, &at);) {
        const WorkerJob *job = at.value;
        if ((job->conversed || job->stopped.cancelled) && job_is_step_of(job, &session->opening))
            doubt(session, job);
    }
    signal_wake_all(&session->changed);
}

/* Fails if the session closed in a step, or the worker can wait no longer. */
static Result await_closing(FollowedSession *session, Frame *report) {
    Loop *loop = session->relay.worker->loop;
    for (bool told = false, readable = false; !readable;) {
        if (loop_stopping(loop))
            return fail_plainly(REASON_CANCELLED);
        bool tells = session->close_cause && !told;
        if (!tells && !hash_present(session->doubted)) {
            readable = signal_wait_fd(loop, &session->changed, session->socket, FOREVER);
            continue;
        }
        Hash doubted = session->doubted;
        session->doubted = (Hash){0};
        told |= tells;
        Frame word = {FRAME_CANCEL,
                      {bytes_of(tells ? session->close_cause : ""),
                       hash_present(doubted) ? hash_bytes(&doubted) : (Bytes){0}}};
        ignore(frame_send(loop, session->socket, &word, SUPERVISOR_TIMEOUT_MS));
    }
    return frame_receive(loop, session->arena, session->socket, SUPERVISION_FRAME_MAX, SUPERVISOR_TIMEOUT_MS,
                         report);
}

/* Its last step's changes come before those of the closing. A step of the next session of that name is not
 * waited for while it runs. */
static bool has_undelivered_step(const FollowedSession *session) {
    for (MapCursor at = {0}; map_next(session->relay.worker->jobs, &at);) {
        const WorkerJob *job = at.value;
        if (job->conversed && job_is_step_of(job, &session->opening))
            return true;
    }
    return false;
}

static bool has_step_from_before(const FollowedSession *session, int64_t time) {
    for (MapCursor at = {0}; map_next(session->relay.worker->jobs, &at);) {
        const WorkerJob *job = at.value;
        if (job->accepted_at <= time && job_is_step_of(job, &session->opening))
            return true;
    }
    return false;
}

/* The step that it closed in may have been given up for lost, and then no gateway has read its report. */
static void tell_that_gone(FollowedSession *session) {
    Worker *worker = session->relay.worker;
    for (int64_t gone_at = monotonic_ms();
         has_step_from_before(session, gone_at) && !loop_stopping(worker->loop);)
        signal_wait_idle(worker->loop, &worker->job_ended, FOREVER);
    session->gone = true;
    while (session->gone && !loop_stopping(worker->loop))
        signal_wait_idle(worker->loop, &session->changed, FOREVER);
}

static void follow(void *context) {
    FollowedSession *session = context;
    const Relay *relay = &session->relay;
    Worker *worker = relay->worker;
    Frame report = {0};
    Result closed = await_closing(session, &report);
    session->close_cause = "closed";
    session->closed = true;
    agent_session_closed(agent_find(worker, &session->opening));
    if (succeeded(closed)) {
        task_yield(worker->loop); /* the step's report may have arrived at the same moment */
        while (has_undelivered_step(session) && !loop_stopping(worker->loop))
            signal_wait_idle(worker->loop, &worker->job_ended, FOREVER);
        Parcel closing = {PARCEL_CLOSING,
                          {relay->grant_text, report.parts[0], report.parts[1], report.parts[2]}};
        closed = report_deliver(worker, relay->gateway_id, &closing, report.has_fd ? report.fd : -1);
        log_failure(closed, "reporting a closed session");
    }
    if (failed(closed) && grant_in_process_session(&session->opening))
        tell_that_gone(session);
    Hash key = hash_of(relay->grant_text);
    map_remove(worker->sessions, hash_bytes(&key));
    if (relay->link >= 0)
        shutdown(relay->link, SHUT_RDWR);
    task_group_wait(worker->loop, &session->relaying);
    fd_close(&session->relay.link);
    fd_close(&session->socket);
    arena_free(session->arena);
}

Result session_follow(const WorkerJob *opening, int socket) {
    Worker *worker = opening->worker;
    AUTO_ARENA Arena *arena = arena_new();
    FollowedSession *session = NEW(arena, FollowedSession);
    *session = (FollowedSession){.arena = arena,
                                 .relay = {.worker = worker,
                                           .gateway_id = text_copy(arena, opening->gateway_id),
                                           .grant_text = bytes_copy(arena, opening->grant_text),
                                           .session = &session->opening,
                                           .link = -1}};
    TRY(grant_peek(arena, session->relay.grant_text, &session->opening));
    session->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (session->socket < 0)
        return fail(REASON_WORKER_LOST, "The worker has run out of descriptors.");
    arena = NULL;
    map_put(worker->sessions, hash_bytes(&opening->grant_hash), session);
    task_spawn(worker->loop, follow, session);
    return ok();
}

void session_take_link(const WorkerJob *step, int link) {
    FollowedSession *session = map_get(step->worker->sessions, hash_bytes(&step->grant_hash));
    if (!session || session->relay.link >= 0) {
        fd_close(&link);
        return;
    }
    session->relay.link = link;
    task_group_spawn(step->worker->loop, &session->relaying, session_relay, &session->relay);
}

Result session_take_terminal(const WorkerJob *opening, int terminal) {
    const FollowedSession *session = map_get(opening->worker->sessions, hash_bytes(&opening->grant_hash));
    TRY(agent_begin(opening->worker, &opening->grant, terminal));
    if (!session || session->closed)
        agent_session_closed(agent_find(opening->worker, &opening->grant));
    return ok();
}

void session_doubt_step(const WorkerJob *step) {
    for (MapCursor at = {0}; map_next(step->worker->sessions, &at);) {
        FollowedSession *session = at.value;
        if (job_is_step_of(step, &session->opening)) {
            doubt(session, step);
            signal_wake_all(&session->changed);
        }
    }
}

void sessions_keep(void *context) {
    Worker *worker = context;
    for (bool running = true; running;) {
        signal_wait_idle(worker->loop, &worker->changed, LOOK_MS);
        running = !loop_stopping(worker->loop);
        bool cut_off =
            monotonic_ms() - worker->heard_at > HEARTBEAT_INTERVAL_MS + worker->options.session_grace_ms;
        for (MapCursor at = {0}; map_next(worker->sessions, &at);) {
            FollowedSession *session = at.value;
            if (!running)
                signal_wake_all(&session->changed);
            else if ((worker->stopping || cut_off) && grant_in_process_session(&session->opening))
                close_session(session, worker->stopping ? "worker_stopped" : reason_name(REASON_WORKER_LOST));
        }
    }
}

bool sessions_hold_files(const Worker *worker) {
    for (MapCursor at = {0}; map_next(worker->sessions, &at);) {
        const FollowedSession *session = at.value;
        if (grant_in_process_session(&session->opening) && !session->gone)
            return true;
    }
    return false;
}

SessionNames sessions_to_ask_about(const Worker *worker, Arena *arena) {
    SessionNames names = {0};
    for (MapCursor at = {0}; map_next(worker->sessions, &at);) {
        const FollowedSession *session = at.value;
        const Grant *grant = &session->opening;
        if (!session->close_cause || session->gone)
            PUSH(arena, &names,
                 (SessionName){.org = text_copy(arena, grant->org),
                               .run_id = text_copy(arena, grant->run_id),
                               .kind = grant->session->kind,
                               .id = text_copy(arena, grant->session->id),
                               .opened_by = text_copy(arena, grant->op_id),
                               .cause = session->gone ? reason_name(REASON_WORKER_LOST) : NULL});
    }
    return names;
}

void sessions_ended(Worker *worker, SessionNames ended) {
    for (size_t i = 0; i < ended.count; i++) {
        const SessionName *name = &ended.items[i];
        for (MapCursor at = {0}; map_next(worker->sessions, &at);) {
            FollowedSession *session = at.value;
            const Grant *grant = &session->opening;
            if (!text_equal(grant->org, name->org) || !text_equal(grant->run_id, name->run_id) ||
                !text_equal(grant->op_id, name->opened_by))
                continue;
            close_session(session, name->cause ? name->cause : "closed");
            /* Only this cause says that the gateways have no row for it any more. */
            if (session->gone && text_equal(name->cause, reason_name(REASON_WORKER_LOST))) {
                session->gone = false;
                signal_wake_all(&session->changed);
            }
        }
    }
}
