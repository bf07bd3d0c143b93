#include "sandbox/supervisor/sessions.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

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

void session_close(SandboxJob *job) {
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
    map_remove(session->supervisor->sessions.all, bytes_of(session->key));
}

void session_leave(SandboxJob *job) {
    job->session->job = NULL;
    job->session->used_at = monotonic_ms();
    let_go(job->session);
}

/* No op is waiting, so the evidence and the trace go down the session's own connection. */
static void close_unasked(Session *session) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *result = json_new_object(arena);
    json_set_text(result, "cause", session->close_cause);
    SandboxJob job = {.arena = arena,
                      .supervisor = session->supervisor,
                      .peer = {session->supervisor->host.loop, session->closing},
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
    session->job = &job;
    session_close(&job);
    Frame report;
    if (!log_failure(job_report(&job, &report), "writing a session's closing report"))
        ignore(peer_send(job.peer, &report));
    fd_close(&job.harvest.pack);
    session->job = NULL;
}

static void keep(void *context) {
    Session *session = context;
    const Sessions *sessions = &session->supervisor->sessions;
    while (!session->closed) {
        int64_t idle_ms = monotonic_ms() - session->used_at;
        if (!session->job && !session->close_cause &&
            idle_ms >= (session->holding ? HOLDING_LIFETIME_MS : sessions->idle_ms))
            session->close_cause = "idle";
        if (!session->job && session->close_cause)
            close_unasked(session);
        else
            signal_wait(session->supervisor->host.loop, &session->changed, LOOK_EVERY_MS);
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
        session->close_cause = org ? "run_ended" : "worker_stopped";
        signal_wake_all(&session->changed);
    }
}

/* False once it has closed, after which it may have been freed. */
static bool await_change(Loop *loop, Session *session) {
    session->users++;
    signal_wait(loop, &session->changed, LOOK_EVERY_MS);
    bool open = !session->closed;
    if (session->users > 1)
        session->users--;
    else
        let_go(session);
    return open;
}

static int64_t places_held(const Sessions *sessions, const char *prefix) {
    int64_t held = 0;
    for (MapCursor at = {0}; map_next(sessions->all, &at);)
        held += !((const Session *)at.value)->replaced && bytes_starts_with(at.key, prefix);
    return held;
}

/* What closing it would cost its org, least first. */
typedef enum { LOSES_LOGIN, LOSES_HELD_REQUEST, LOSES_STEP, MUST_FINISH_STEP } Loss;

static Loss loss_of(const Session *session) {
    const SandboxJob *job = session->job;
    if (!job)
        return session->holding ? LOSES_HELD_REQUEST : LOSES_LOGIN;
    /* Only a step that releases a request can write, and stopping that would leave its outcome unknown. */
    bool stoppable =
        job->started_at && !job->ended && !job->ended_at && !hash_present(job->order.grant.session->release);
    return stoppable ? LOSES_STEP : MUST_FINISH_STEP;
}

static bool cheaper_to_close(const Session *one, const Session *other) {
    return loss_of(one) != loss_of(other) ? loss_of(one) < loss_of(other) : one->used_at < other->used_at;
}

/* A session that is closing anyway, or else one of the org that has the most, provided that this org is not
 * left with fewer than the job's. */
static Session *choose_replaced(const SandboxJob *job) {
    const Sessions *sessions = &job->supervisor->sessions;
    int64_t most = places_held(sessions, text_format(job->arena, "%s/", job->order.grant.org)) + 2;
    Session *chosen = NULL;
    for (MapCursor at = {0}; map_next(sessions->all, &at);) {
        Session *session = at.value;
        if (session->replaced)
            continue;
        if (session->close_cause)
            return session;
        int64_t held = places_held(sessions, text_format(job->arena, "%s/", session->org));
        if (held > most || (held == most && (!chosen || cheaper_to_close(session, chosen)))) {
            chosen = session;
            most = held;
        }
    }
    return chosen;
}

/* Sets *replaced unless a place is free. */
static Result find_place(const SandboxJob *job, Session **replaced) {
    const Sessions *sessions = &job->supervisor->sessions;
    const Grant *grant = &job->order.grant;
    if (places_held(sessions, run_prefix(job->arena, grant->org, grant->run_id)) >= BROWSER_SESSIONS_PER_RUN)
        return fail(REASON_QUOTA_EXCEEDED, "A run may have %d browser sessions at once; close one first.",
                    BROWSER_SESSIONS_PER_RUN);
    if (places_held(sessions, "") < sessions->capacity)
        return ok();
    *replaced = choose_replaced(job);
    if (!*replaced)
        return fail(
            REASON_BROWSER_UNAVAILABLE,
            "This worker has all of its %lld browsers open, and this org has its share of them; close "
            "a session, or try again later.",
            (long long)sessions->capacity);
    return ok();
}

static Result take_place_of(const SandboxJob *job, Session *session) {
    session->replaced = true;
    if (!session->close_cause)
        session->close_cause = "displaced";
    if (loss_of(session) == LOSES_STEP)
        job_fail(session->job, fail(REASON_BROWSER_CLOSED,
                                    "The session was closed, because this org had more than its share of the "
                                    "worker's browsers. The step sent no form; navigate again."));
    signal_wake_all(&session->changed);
    int64_t give_up_at = monotonic_ms() + job->order.grant.timeout_ms;
    while (await_change(job->peer.loop, session)) {
        if (monotonic_ms() < give_up_at)
            continue;
        session->replaced = false;
        return fail(REASON_BROWSER_UNAVAILABLE, "No browser of this worker came free in time; try again.");
    }
    return ok();
}

static Result build(SandboxJob *job, Session *session) {
    TRY(grant_peek(session->arena, session->opening.grant_text, &session->opening.grant));
    TRY(pools_enter(&job->supervisor->pools, &job->plan, job->peer, &session->pool));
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

static Result start(SandboxJob *job, const char *key) {
    Sessions *sessions = &job->supervisor->sessions;
    if (!job->order.grant.session->opens)
        return fail(REASON_BROWSER_CLOSED,
                    "Browser session %s is not open: it was never started, was closed, stood idle, or "
                    "gave way to another org's. Start with navigate.",
                    job->order.grant.session->id);
    Session *replaced = NULL;
    TRY(find_place(job, &replaced));
    Arena *arena = arena_new();
    Session *session = job->session = NEW(arena, Session);
    *session = (Session){.arena = arena,
                         .supervisor = job->supervisor,
                         .key = text_copy(arena, key),
                         .org = text_copy(arena, job->order.grant.org),
                         .opening.grant_text = bytes_copy(arena, job->order.grant_text),
                         .plan = plan_copy(arena, &job->plan),
                         .trace = -1,
                         .closing = -1,
                         .opened_at = monotonic_ms(),
                         .job = job,
                         .users = 2};
    map_put(sessions->all, bytes_of(key), session);
    task_group_spawn(job->peer.loop, &sessions->keepers, keep, session);
    Result built = replaced ? take_place_of(job, replaced) : ok();
    if (succeeded(built))
        built = blame_full_disk(build(job, session), REASON_WORKER_UNAVAILABLE);
    if (failed(built)) {
        session_close(job);
        session_leave(job);
    }
    return built;
}

Result session_enter(SandboxJob *job) {
    const Grant *grant = &job->order.grant;
    const char *key = text_format(job->arena, "%s%s", run_prefix(job->arena, grant->org, grant->run_id),
                                  grant->session->id);
    int64_t give_up_at = monotonic_ms() + grant->timeout_ms + BROWSER_GRACE_MS;
    Session *session;
    while ((session = map_get(job->supervisor->sessions.all, bytes_of(key))) &&
           (session->job || session->close_cause)) {
        if (monotonic_ms() >= give_up_at)
            return fail(REASON_TIMEOUT, "An earlier step of this browser session is still running.");
        await_change(job->peer.loop, session);
    }
    if (!session)
        return start(job, key);
    if (!hash_equal(session->plan.hash, job->plan.hash))
        return fail(REASON_CONFLICT, "The browser session was started under another plan.");
    session->job = job;
    session->users++;
    job->session = session;
    job->slot = session->slot;
    return ok();
}
