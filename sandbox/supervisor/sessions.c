#include "sandbox/supervisor/sessions.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/process_steps.h"
#include "sandbox/supervisor/session_files.h"
#include "sandbox/supervisor/session_link.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* While a request is held: as long as an approval lasts by default. The run's end closes it sooner. */
#define HOLDING_LEASE_MS (72 * HOUR_MS)
#define LIFETIME_MAX_MS (365 * DAY_MS)
enum { LABEL_MAX = 200 };

/* What a session's shell hands over. */

static Result size_of(const Session *session, int fd, int64_t most, int64_t *size) {
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > most)
        return fail(REASON_QUOTA_EXCEEDED, "The %s left something other than a file of at most %lld bytes.",
                    session_kind_names[session->kind], (long long)most);
    *size = status.st_size;
    return ok();
}

/* The pack is read back by the attachments' sizes, so part of a file must not stay in it. */
static Result add_to_pack(SandboxJob *job, int fd, Attached *attached) {
    int *pack = &job->harvest.pack;
    if (*pack < 0)
        TRY(host_scratch_file(&job->supervisor->host, pack));
    off_t end = lseek(*pack, 0, SEEK_CUR);
    Result copied = copy_politely(job->peer.loop, fd, attached->size, *pack, &attached->content_hash);
    if (failed(copied) && (ftruncate(*pack, end) < 0 || lseek(*pack, end, SEEK_SET) < 0))
        return fail_errno("dropping part of a file");
    return copied;
}

static Result attach(SandboxJob *job, AttachedKind kind, const char *label, int fd) {
    Bytes name = utf8_repair(job->arena, (Bytes){label, strnlen(label, LABEL_MAX)});
    Attached attached = {
        .kind = kind,
        .label =
            text_from(job->arena, bytes_slice(name, 0, utf8_whole_prefix(bytes_slice(name, 0, LABEL_MAX))))};
    TRY(size_of(job->session, fd, ATTACHED_BYTES_MAX, &attached.size));
    TRY(in_context(
        blame_full_disk(add_to_pack(job, fd, &attached), session_rules[job->session->kind].unavailable),
        "The step may have taken effect, but %s was not kept", attached.label));
    PUSH(job->arena, &job->attachments, attached);
    return ok();
}

static Result take_answer(SandboxJob *job, const ShellMessage *message, int fd) {
    int64_t size = 0;
    if (fd >= 0) {
        TRY(size_of(job->session, fd, ANSWER_BYTES_MAX(&job->order.grant), &size));
        TRY(content_read(job->arena, fd, 0, (size_t)size, &job->answer));
    }
    job->session->holding = message->detail != 0;
    job->refused = message->number != REASON_OK;
    return message->number == REASON_OK ? ok() : shell_refusal(message);
}

bool step_take_message(SandboxJob *job, const ShellMessage *message, int fd) {
    if (message->type == SHELL_TRACE && job->session->trace < 0) {
        job->session->trace = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    } else if (message->type == SHELL_ATTACHED && message->number >= 0 && message->number < ATTACHED_TRACE &&
               job->attachments.count < STEP_ATTACHMENTS_MAX) {
        Result kept = attach(job, (AttachedKind)message->number, message->text, fd);
        if (failed(kept) && job->unkept.reason == REASON_UNSET)
            job->unkept = kept;
    } else if ((message->type == SHELL_SPAWNED || message->type == SHELL_REAPED) && job->session->processes) {
        process_table_note(job->session->processes, message);
    } else if (message->type == SHELL_STEPPED) {
        job->ended = true;
        if (job->unkept.reason != REASON_UNSET)
            job_fail(job, job->unkept);
        job_fail(job, take_answer(job, message, fd));
    } else {
        return false;
    }
    return true;
}

/* Closing. */

static void let_go(Session *session) {
    signal_wake_all(&session->changed);
    if (--session->users > 0)
        return;
    fd_close(&session->trace);
    fd_close(&session->agent.starts);
    fd_close(&session->closing);
    process_table_free(session->processes);
    if (session->slot)
        slot_free(session->slot);
    if (session->pool)
        pool_leave(session->pool);
    arena_free(session->arena);
}

static void session_close(SandboxJob *job) {
    Session *session = job->session;
    if (session->slot) {
        slot_kill(session->slot);
        slot_reap(session->slot);
        link_close(&session->link, job->arena, &job->violations);
        if (cgroup_ran_out_of_memory(&session->slot->cgroup) && !job->ended)
            job_fail(job,
                     fail(REASON_MEMORY_LIMIT, "The %s needed more than its %lld bytes of memory; %s again.",
                          session_kind_names[session->kind], (long long)session->plan.limits.memory_max_bytes,
                          session_rules[session->kind].opener));
        if (session->files)
            job_fail(job, session_files_close(session->files, job));
        ignore(slot_tear_down(session->slot, NULL));
        session_files_free(session->files);
        session->files = NULL;
    }
    if (session->trace >= 0)
        log_failure(attach(job, ATTACHED_TRACE, "trace.jsonl", session->trace), "keeping a trace");
    session->closed = true;
    signal_wake_all(&session->changed);
    map_remove(session->supervisor->sessions.all, bytes_of(session->key));
}

static void session_leave(SandboxJob *job) {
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
                      .executable_hash = session->executable_hash,
                      .harvest = {.arena = arena, .pack = -1},
                      .session = session,
                      .result = result};
    session->job = &job;
    if (session->processes) /* for the violations since its last step */
        job_read_messages(&job);
    job.ended = true;
    if (session->files && hash_equal(session->doubted_grant, session->last_grant))
        session_files_take_back(session->files);
    session_close(&job);
    Frame report;
    if (!log_failure(job_report(&job, &report), "writing a session's closing report"))
        ignore(peer_send(job.peer, &report));
    fd_close(&job.harvest.pack);
    session->job = NULL;
}

static SessionLoss loss_of(const Session *session) {
    const SandboxJob *job = session->job;
    if (!job)
        return session->agent.lives ? LOSES_AGENT : session->holding ? LOSES_HELD_REQUEST : LOSES_STATE;
    /* Only a step that releases a request can write, and stopping that would leave its outcome unknown. */
    bool stoppable =
        job->started_at && !job->ended && !job->ended_at && !hash_present(job->order.grant.session->release);
    return stoppable ? LOSES_STEP : MUST_FINISH_STEP;
}

/* Has it closed, without waiting for a step that can be stopped. */
static void cut_short(Session *session, const char *cause, const char *because) {
    const SessionRules *rules = &session_rules[session->kind];
    if (!session->close_cause)
        session->close_cause = cause;
    if (loss_of(session) == LOSES_STEP)
        job_fail(session->job, fail(rules->closed, "The session was closed, because %s. %s; %s again.",
                                    because, rules->cut_short, rules->opener));
    signal_wake_all(&session->changed);
}

/* A task for each session, until it has closed. */
static void keep(void *context) {
    Session *session = context;
    Loop *loop = session->supervisor->host.loop;
    int64_t idle_ms = session->supervisor->sessions.limits[session->kind].idle_ms;
    while (!session->closed) {
        int64_t now = monotonic_ms();
        int64_t lease_ends_at = session->used_at + (session->holding ? HOLDING_LEASE_MS : idle_ms);
        if (!session->close_cause && now >= session->ends_at)
            cut_short(session, "lifetime", "its run's maxRuntimeMs has passed");
        if (session->job)
            signal_wait(loop, &session->changed, session->close_cause ? FOREVER : session->ends_at - now);
        else if (session->close_cause)
            close_unasked(session);
        else if (now >= lease_ends_at && agent_session_renews(&session->agent, session->slot))
            session->used_at = now;
        else if (now >= lease_ends_at)
            session->close_cause = "idle";
        else if (session->processes && !slot_running(session->slot))
            session->close_cause =
                cgroup_ran_out_of_memory(&session->slot->cgroup) ? "memory_limit" : "crashed";
        else
            signal_wait_fd(loop, &session->changed, session->processes ? session->slot->shell : -1,
                           (lease_ends_at < session->ends_at ? lease_ends_at : session->ends_at) - now);
    }
    let_go(session);
}

static void attend_worker(void *session) {
    session_attend_worker(session);
    let_go(session);
}

static const char *key_of(Arena *arena, const char *org, const char *run_id, SessionKind kind,
                          const char *id) {
    return text_format(arena, "%s/%s/%s/%s", org, run_id, session_kind_names[kind], id);
}

void sessions_close_one(Sessions *sessions, const char *org, const char *run_id, SessionKind kind,
                        const char *id) {
    AUTO_ARENA Arena *arena = arena_new();
    Session *session = map_get(sessions->all, bytes_of(key_of(arena, org, run_id, kind, id)));
    if (session)
        cut_short(session, "closed_by_person", "a person asked for that");
}

void sessions_drop(Sessions *sessions, const char *org, const char *run_id) {
    for (MapCursor at = {0}; map_next(sessions->all, &at);) {
        Session *session = at.value;
        const Grant *grant = &session->opening.grant;
        if (org && !(text_equal(grant->org, org) && text_equal(grant->run_id, run_id)))
            continue;
        session->close_cause = org ? "run_ended" : "worker_stopped";
        signal_wake_all(&session->changed);
    }
}

/* Opening. */

/* False once it has closed, after which it may have been freed. */
static bool await_change(Session *session, int64_t until) {
    session->users++;
    signal_wait(session->supervisor->host.loop, &session->changed, until - monotonic_ms());
    bool open = !session->closed;
    if (session->users > 1)
        session->users--;
    else
        let_go(session);
    return open;
}

static SessionPlaces places_taken(Arena *arena, const Sessions *sessions, SessionKind kind) {
    SessionPlaces taken = {0};
    for (MapCursor at = {0}; map_next(sessions->all, &at);) {
        Session *session = at.value;
        if (session->kind == kind && !session->replaced)
            PUSH(arena, &taken,
                 (SessionPlace){.org = session->opening.grant.org,
                                .run_id = session->opening.grant.run_id,
                                .server = session->opening.grant.session->server != NULL,
                                .closing = session->close_cause != NULL,
                                .loss = loss_of(session),
                                .used_at = session->used_at,
                                .session = session});
    }
    return taken;
}

static Result displace(Session *session, int64_t timeout_ms) {
    const SessionRules *rules = &session_rules[session->kind];
    session->replaced = true;
    AUTO_ARENA Arena *arena = arena_new();
    cut_short(session, "displaced",
              text_format(arena, "this org had more than its share of the worker's %s", rules->places));
    for (int64_t give_up_at = monotonic_ms() + timeout_ms; await_change(session, give_up_at);) {
        if (monotonic_ms() < give_up_at)
            continue;
        session->replaced = false;
        return fail(rules->unavailable, "None of this worker's %s came free in time; try again.",
                    rules->places);
    }
    return ok();
}

static Result build(SandboxJob *job, Session *session) {
    TRY(pools_enter(&job->supervisor->pools, &job->plan, job->peer, &session->pool));
    TRY(pool_take(session->pool, &session->slot));
    job->slot = session->slot;
    if (session_rules[session->kind].has_workspace)
        TRY(session_files_open(job, &session->files));
    if (session->plan.linked)
        TRY(job_open_link(job, &session->link));
    if (session->kind == SESSION_PROCESS)
        TRY(process_table_new(job->peer.loop, session->slot->outputs, job->order.grant.redacted,
                              &session->changed, &session->processes));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno("socketpair");
    session->closing = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    session->users++;
    task_group_spawn(job->peer.loop, &job->supervisor->sessions.keepers, attend_worker, session);
    TRY(peer_send(job->peer, &(Frame){FRAME_SESSION, .has_fd = true, .fd = theirs}));
    return job->order.grant.session->agent ? agent_session_open(job, &session->agent) : ok();
}

static Result session_open(SandboxJob *job, const char *key) {
    Sessions *sessions = &job->supervisor->sessions;
    const Grant *grant = &job->order.grant;
    SessionKind kind = grant->session->kind;
    if (!grant->session->opens)
        return fail(session_rules[kind].closed,
                    "%s session %s is not open: it was never started, was closed, stood idle, or "
                    "gave way to another org's. Start with %s.",
                    session_rules[kind].title, grant->session->id, session_rules[kind].opener);
    const SessionPlace *displaced = NULL;
    TRY(session_find_place(grant, places_taken(job->arena, sessions, kind), sessions->limits[kind].capacity,
                           &displaced));
    AUTO_ARENA Arena *arena = arena_new();
    AdmittedOp opening = {.grant_text = bytes_copy(arena, job->order.grant_text)};
    TRY(grant_peek(arena, opening.grant_text, &opening.grant));
    Session *session = job->session = NEW(arena, Session);
    *session = (Session){.arena = arena,
                         .supervisor = job->supervisor,
                         .key = text_copy(arena, key),
                         .kind = kind,
                         .opening = opening,
                         .plan = plan_copy(arena, &job->plan),
                         .agent.starts = -1,
                         .trace = -1,
                         .closing = -1,
                         .opened_at = monotonic_ms(),
                         .ends_at = monotonic_ms() + LIFETIME_MAX_MS,
                         .job = job,
                         .users = 2}; /* the job and keep() */
    arena = NULL;
    map_put(sessions->all, bytes_of(key), session);
    task_group_spawn(job->peer.loop, &sessions->keepers, keep, session);
    Result built = displaced ? displace(displaced->session, grant->timeout_ms) : ok();
    if (succeeded(built))
        built = blame_full_disk(build(job, session), REASON_WORKER_UNAVAILABLE);
    if (failed(built)) {
        session_close(job);
        session_leave(job);
    }
    return built;
}

/* A step. */

/* Waits for the turn of the job's session, opening that if the grant allows. Sets job->session and slot. */
static Result session_enter(SandboxJob *job) {
    const Grant *grant = &job->order.grant;
    const char *name = session_kind_names[grant->session->kind];
    const char *key = key_of(job->arena, grant->org, grant->run_id, grant->session->kind, grant->session->id);
    int64_t give_up_at = monotonic_ms() + grant->timeout_ms + session_rules[grant->session->kind].grace_ms;
    Session *session = map_get(job->supervisor->sessions.all, bytes_of(key));
    /* The gateway has forgotten what the old one held. */
    if (session && grant->session->opens && session_rules[session->kind].opens_anew)
        cut_short(session, "replaced", "a new one was opened under its id");
    while ((session = map_get(job->supervisor->sessions.all, bytes_of(key))) &&
           (session->job || session->close_cause)) {
        if (monotonic_ms() >= give_up_at)
            return fail(REASON_TIMEOUT, "An earlier step of this %s session is still running.", name);
        await_change(session, give_up_at);
    }
    if (!session)
        return session_open(job, key);
    if (!hash_equal(session->plan.hash, job->plan.hash))
        return fail(REASON_CONFLICT, "The %s session was started under another plan.", name);
    session->job = job;
    session->users++;
    job->session = session;
    job->slot = session->slot;
    return ok();
}

static Result crashed(const Session *session) {
    const SessionRules *rules = &session_rules[session->kind];
    return fail(rules->crashed, "The %s has ended; %s again.", session->processes ? "session" : "browser",
                rules->opener);
}

static Result unseal_secret(const SandboxJob *job, int *file) {
    Bytes sealed = job->order.grant.session->sealed_secret;
    if (!sealed.size)
        return ok();
    AUTO_SECRET Secret *secret = key_unseal(&job->supervisor->evidence_key, sealed);
    if (!secret)
        return fail(REASON_SECRET_UNAVAILABLE, "The secret was sealed for another supervisor's key.");
    Bytes plain = secret_reveal(secret);
    return content_in_memory(&plain, 1, file);
}

Result step_release(SandboxJob *job) {
    Session *session = job->session;
    AUTO_CLOSE int secret = -1;
    TRY(job->outcome);
    TRY(unseal_secret(job, &secret));
    if (!slot_running(job->slot))
        return crashed(session);
    TRY(session_link_release_step(job));
    TRY(job_heed_worker(job)); /* a call of a background process may have stopped the step's clock already */
    return job_release(job, secret);
}

/* False if the session cannot go on. */
static bool browser_step(SandboxJob *job) {
    job->executable_hash = job->session->executable_hash;
    job->outputs = job->slot->outputs;
    job->captures[0] = capture_new("stdout", MIB, MIB);
    job->captures[1] = capture_new("stderr", MIB, MIB);
    job_fail(job, step_release(job));
    job->deadline += session_rules[SESSION_BROWSER].grace_ms;
    job_await_end(job);
    job->session->executable_hash = job->executable_hash;
    return job->answer.size > 0;
}

/* The step of a session of processes, between the two exchanges of files. False if it cannot go on. */
static bool step_with_files(SandboxJob *job) {
    Session *session = job->session;
    const SessionTerms *terms = job->order.grant.session;
    Op op = {0};
    if (terms->alone)
        job_fail(job, op_parse(job->arena, job->order.request, &op));
    const Process *addressed = op.language     ? session->processes->console
                               : op.process_id ? map_get(session->processes->all, bytes_of(op.process_id))
                                               : NULL;
    Result received = ok();
    if (succeeded(job->outcome) && !terms->closes)
        received = session_files_receive(session->files, job, addressed ? addressed->pid : 0);
    job_fail(job, received);
    if (!process_step(job) || failed(received) || failed(session_link_end_step(job)) || terms->closes)
        return false;
    job_fail(job,
             session_files_collect(session->files, job, op.argv.count > 0 && !op.language && !op.background));
    return true;
}

Result step_serve(SandboxJob *job) {
    const SessionTerms *terms = job->order.grant.session;
    if (session_rules[terms->kind].has_workspace)
        TRY(job_enter_snapshot(job));
    TRY(session_enter(job));
    Session *session = job->session;
    session->last_grant = hash_of(job->order.grant_text);
    if (terms->recorded > session->agent.recorded)
        session->agent.recorded = terms->recorded;
    job->started_at = monotonic_ms();
    if (terms->lifetime_ms > 0 && terms->lifetime_ms < LIFETIME_MAX_MS)
        session->ends_at = job->started_at + terms->lifetime_ms;
    signal_wake_all(&session->changed);
    job_fail(job, session_link_begin_step(job));
    bool goes_on = session->processes
                       ? step_with_files(job)
                       : browser_step(job) && !job->abandoned && succeeded(session_link_end_step(job));
    job->ended_at = monotonic_ms();
    /* A lapsed lease costs only the step, unless no gateway has heard that the session opened. */
    if (!goes_on || (job->abandoned && terms->opens) || terms->closes)
        session_close(job);
    else if (session->link.links)
        link_refusals(&session->link, job->arena, &job->violations);
    if (!job->ended)
        job_fail(job, crashed(job->session));

    size_t collected = job->harvest.changes.count;
    job_conclude(job);
    if (session->files && (job->abandoned || job->harvest.changes.count < collected))
        session_files_take_back(session->files);
    session_leave(job);
    return ok();
}
