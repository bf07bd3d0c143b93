#include "sandbox/supervisor/sessions.h"

#include "base/file.h"
#include "base/log.h"

#include <sys/socket.h>
#include <unistd.h>

/* As long as an approval lasts by default. The run's end closes it sooner. */
#define HOLDING_LIFETIME_MS (72 * HOUR_MS)
enum { LOOK_EVERY_MS = 1000 };

static const char *run_prefix(Arena *arena, const char *org, const char *run_id) {
    return text_format(arena, "%s/%s/", org, run_id);
}

static void let_go(Session *session) {
    signal_wake_all(&session->changed);
    if (--session->users > 0)
        return;
    fd_close(&session->trace);
    fd_close(&session->closing);
    if (session->slot)
        slot_free(session->slot);
    if (session->pool)
        pool_leave(session->pool);
    arena_free(session->arena);
}

void session_close(Job *job) {
    Session *session = job->session;
    if (session->slot) {
        slot_kill(session->slot);
        slot_reap(session->slot);
        link_close(&session->link, job->arena, &job->violations);
        if (cgroup_ran_out_of_memory(&session->slot->cgroup) && !job->ended)
            job_fail(job, fail(REASON_MEMORY_LIMIT,
                               "The browser needed more than its %lld bytes of memory; navigate again.",
                               (long long)session->plan.limits.memory_max_bytes));
        ignore(slot_tear_down(session->slot, NULL));
    }
    if (session->trace >= 0)
        log_failure(step_attach(job, ATTACHED_TRACE, "trace.jsonl", session->trace), "keeping a trace");
    session->closed = true;
    map_remove(session->workshop->sessions.all, bytes_of(session->key));
}

void session_leave(Job *job) {
    job->session->busy = false;
    job->session->used_at = monotonic_ms();
    let_go(job->session);
}

/* No op is waiting, so the evidence and the trace go down the session's own connection. */
static void close_unasked(Session *session) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *result = json_new_object(arena);
    json_set_text(result, "cause", session->doom);
    Job job = {.arena = arena,
               .workshop = session->workshop,
               .peer = {session->workshop->host.loop, session->closing},
               .order = session->opening,
               .plan = session->plan,
               .slot = session->slot,
               .started_at = session->opened_at,
               .ended_at = monotonic_ms(),
               .outcome = ok(),
               .ended = true,
               .executable_hash = session->executable_hash,
               .harvest = {.arena = arena, .pack = -1},
               .session = session,
               .answer = json_compact(arena, result)};
    session->busy = true;
    session_close(&job);
    Frame report;
    if (!log_failure(job_report(&job, &report), "writing a session's closing report"))
        ignore(peer_send(job.peer, &report));
    fd_close(&job.harvest.pack);
    session->busy = false;
}

static void keep(void *context) {
    Session *session = context;
    const Sessions *sessions = &session->workshop->sessions;
    while (!session->closed) {
        int64_t idle_ms = monotonic_ms() - session->used_at;
        if (!session->busy && !session->doom &&
            idle_ms >= (session->holding ? HOLDING_LIFETIME_MS : sessions->idle_ms))
            session->doom = "idle";
        if (!session->busy && session->doom)
            close_unasked(session);
        else
            signal_wait(session->workshop->host.loop, &session->changed, LOOK_EVERY_MS);
    }
    let_go(session);
}

void sessions_drop(Sessions *sessions, const char *org, const char *run_id) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *prefix = org ? run_prefix(arena, org, run_id) : "";
    for (MapCursor at = {0}; map_next(sessions->all, &at);) {
        Session *session = at.value;
        if (!text_starts_with(session->key, prefix))
            continue;
        session->doom = org ? "run_ended" : "worker_stopped";
        signal_wake_all(&session->changed);
    }
}

static Result check_room(const Job *job) {
    const Sessions *sessions = &job->workshop->sessions;
    const char *prefix = run_prefix(job->arena, job->order.grant.org, job->order.grant.run_id);
    size_t of_run = 0;
    for (MapCursor at = {0}; map_next(sessions->all, &at);)
        of_run += bytes_starts_with(at.key, prefix);
    if (of_run >= BROWSER_SESSIONS_PER_RUN)
        return fail(REASON_QUOTA_EXCEEDED, "A run may have %d browser sessions at once; close one first.",
                    BROWSER_SESSIONS_PER_RUN);
    if ((int64_t)map_count(sessions->all) >= sessions->capacity)
        return fail(REASON_BROWSER_UNAVAILABLE,
                    "This worker has all of its %lld browsers open; try again later.",
                    (long long)sessions->capacity);
    return ok();
}

static Result build(Job *job, Session *session) {
    TRY(grant_peek(session->arena, session->opening.grant_text, &session->opening.grant));
    TRY(pools_enter(&job->workshop->pools, &job->plan, job->peer, &session->pool));
    TRY(pool_take(session->pool, &session->slot));
    job->slot = session->slot;
    TRY(job_open_link(job, &session->link));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno("socketpair");
    session->closing = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    return peer_send(job->peer, &(Frame){FRAME_SESSION, .has_fd = true, .fd = theirs});
}

static Result start(Job *job, const char *key) {
    Sessions *sessions = &job->workshop->sessions;
    if (!job->order.grant.session->opens)
        return fail(REASON_BROWSER_CLOSED,
                    "Browser session %s is not open: it was never started, was closed, or stood idle. Start "
                    "with navigate.",
                    job->order.grant.session->id);
    TRY(check_room(job));
    Arena *arena = arena_new();
    Session *session = job->session = NEW(arena, Session);
    *session = (Session){.arena = arena,
                         .workshop = job->workshop,
                         .key = text_copy(arena, key),
                         .opening.grant_text = bytes_copy(arena, job->order.grant_text),
                         .plan = plan_copy(arena, &job->plan),
                         .trace = -1,
                         .closing = -1,
                         .opened_at = monotonic_ms(),
                         .busy = true,
                         .users = 2};
    map_put(sessions->all, bytes_of(key), session);
    task_group_spawn(job->peer.loop, &sessions->keepers, keep, session);
    Result built = blame_full_disk(build(job, session), REASON_WORKER_UNAVAILABLE);
    if (failed(built)) {
        session_close(job);
        session_leave(job);
    }
    return built;
}

Result session_enter(Job *job) {
    const Grant *grant = &job->order.grant;
    const char *key = text_format(job->arena, "%s%s", run_prefix(job->arena, grant->org, grant->run_id),
                                  grant->session->id);
    int64_t give_up_at = monotonic_ms() + grant->timeout_ms + BROWSER_GRACE_MS;
    Session *session;
    while ((session = map_get(job->workshop->sessions.all, bytes_of(key))) &&
           (session->busy || session->doom)) {
        if (monotonic_ms() >= give_up_at)
            return fail(REASON_TIMEOUT, "An earlier step of this browser session is still running.");
        session->users++;
        signal_wait(job->peer.loop, &session->changed, LOOK_EVERY_MS);
        if (session->users > 1)
            session->users--;
        else
            let_go(session);
    }
    if (!session)
        return start(job, key);
    if (!hash_equal(session->plan.hash, job->plan.hash))
        return fail(REASON_CONFLICT, "The browser session was started under another plan.");
    session->busy = true;
    session->users++;
    job->session = session;
    job->slot = session->slot;
    return ok();
}
