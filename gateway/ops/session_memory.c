#include "gateway/ops/session_memory.h"

#include "gateway/ops/record.h"
#include "lib/base/clock.h"

#include <string.h>
#include <sys/param.h>

enum { REMEMBERED_MAX = 64 }; /* far more than a run may have open */
enum { SETTLED_KEPT = 4 };
#define WARNING_MAX_MS (15 * MINUTE_MS)

static const Field memory_fields[] = {
    {TEXT_FIELD("id", SessionMemory, id)},
    {TEXT_FIELD("openedBy", SessionMemory, opened_by)},
    {INT_FIELD("opened", SessionMemory, opened)},
    {INT_FIELD("endsAt", SessionMemory, ends_at)},
    {ENUM_FIELD("network", SessionMemory, network, network_mode_names)},
    {BOOL_FIELD("agent", SessionMemory, agent)},
    {BOOL_FIELD("ownTools", SessionMemory, own_tools)},
    {BOOL_FIELD("sensitive", SessionMemory, sensitive)},
    {TEXT_FIELD("worker", SessionMemory, worker)},
    {TEXT_FIELD("lastStep", SessionMemory, last_step)},
    {TEXTS_FIELD("programs", SessionMemory, programs)},
    {TEXTS_FIELD("large", SessionMemory, large)},
    {INT_FIELD("recorded", SessionMemory, recorded)},
    {TEXT_FIELD("mergedStep", SessionMemory, merged_step)},
    {INT_FIELD("received", SessionMemory, received)},
    {INT_FIELD("merged", SessionMemory, merged)},
    {INT_FIELD("restarted", SessionMemory, restarted)},
    {TEXT_FIELD("cause", SessionMemory, cause)},
    {INT_FIELD("told", SessionMemory, told)},
    {BOOL_FIELD("reported", SessionMemory, reported)},
    {0},
};
static const Shape memory_shape = {.size = sizeof(SessionMemory), .fields = memory_fields, .open = true};

typedef struct {
    SessionMemories all;
} Stored;
static const Shape stored_shape = SHAPE(Stored, {OBJECTS_FIELD("all", Stored, all, &memory_shape)});

/* A column that cannot be read gives no session, so the next step opens a new one. */
SessionMemories sessions_of(Arena *arena, const Run *run) {
    Stored stored;
    bool read =
        run->sessions && succeeded(shape_parse(arena, &stored_shape, bytes_of(run->sessions), &stored));
    return read ? stored.all : (SessionMemories){0};
}

static void write_all(Arena *arena, Run *run, SessionMemories all) {
    run->sessions = all.count ? text_from(arena, shape_write(arena, &stored_shape, &(Stored){all})) : NULL;
}

SessionMemory *session_find(Arena *arena, const Run *run, const char *id) {
    SessionMemories all = sessions_of(arena, run);
    for (size_t i = all.count; i-- > 0;)
        if (text_equal(all.items[i].id, id))
            return &all.items[i];
    return NULL;
}

SessionMemory *session_opened_by(Arena *arena, const Run *run, const char *op_id) {
    SessionMemories all = sessions_of(arena, run);
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].opened_by && text_equal(all.items[i].opened_by, op_id))
            return &all.items[i];
    return NULL;
}

bool session_is_open(const SessionMemory *session, const Run *run) {
    return session && session->worker && !session->cause && run->read_at < session->ends_at;
}

typedef enum { LOSES_NOTHING, LOSES_LATE_CHANGES, LOSES_NEWS_OF_EARLIER_RUN, MUST_KEEP } Forgetting;

static Forgetting forgetting(const SessionMemory *session) {
    if (session->told)
        return session->reported || !session->worker ? LOSES_NOTHING : LOSES_LATE_CHANGES;
    return session->opened_by ? MUST_KEEP : LOSES_NEWS_OF_EARLIER_RUN;
}

/* The one that gives way to a new session, or NULL. */
static const SessionMemory *least_needed(SessionMemories all) {
    const SessionMemory *least = NULL;
    for (size_t i = 0; i < all.count; i++)
        if (forgetting(&all.items[i]) < (least ? forgetting(least) : MUST_KEEP))
            least = &all.items[i];
    return least;
}

Result sessions_check_room(Arena *arena, const Run *run) {
    SessionMemories all = sessions_of(arena, run);
    if (all.count < REMEMBERED_MAX || least_needed(all))
        return ok();
    return fail(REASON_QUOTA_EXCEEDED,
                "This run has %d sessions that are open, or that closed without its asking. Close one that "
                "is no longer wanted, such as %s, with session_step.",
                REMEMBERED_MAX, all.items[0].id);
}

/* Every step reads them all, so those that are done with go early: but not while another op is open, which
 * may be a step that has yet to hear of a closing, nor the newest, whose reports may come again. */
static SessionMemories without_settled(Arena *arena, const Run *run, SessionMemories all) {
    size_t settled = 0;
    for (size_t i = 0; run->open_ops <= 1 && i < all.count; i++)
        settled += forgetting(&all.items[i]) == LOSES_NOTHING;
    SessionMemories kept = {0};
    for (size_t i = 0; i < all.count; i++) {
        if (settled > SETTLED_KEPT && forgetting(&all.items[i]) == LOSES_NOTHING)
            settled--;
        else
            PUSH(arena, &kept, all.items[i]);
    }
    return kept;
}

/* One that a newer has replaced is kept only while a closing report may still bring its changes. */
void session_store(Arena *arena, Run *run, const SessionMemory *session) {
    SessionMemories all = sessions_of(arena, run), after = {0};
    for (size_t i = 0; i < all.count; i++)
        if (text_equal(all.items[i].id, session->id) && all.items[i].opened == session->opened) {
            all.items[i] = *session;
            write_all(arena, run, all);
            return;
        }
    all = without_settled(arena, run, all);
    const SessionMemory *spare = all.count >= REMEMBERED_MAX ? least_needed(all) : NULL;
    for (const SessionMemory *old = all.items; old && old < all.items + all.count; old++)
        if (old != spare && (!text_equal(old->id, session->id) || (old->worker && !old->reported)))
            PUSH(arena, &after, *old);
    PUSH(arena, &after, *session);
    write_all(arena, run, after);
}

bool step_is_large(const Op *request) {
    size_t size = request->input.size;
    for (size_t i = 0; i < request->argv.count; i++)
        size += strlen(request->argv.items[i]);
    return size > (size_t)STEP_USUAL_MAX;
}

void session_mark_closed(RunEdit *edit, const char *opened_by, const char *cause) {
    SessionMemory *session = session_opened_by(edit->arena, &edit->run, opened_by);
    if (!session || session->cause)
        return;
    session->cause = cause;
    session_store(edit->arena, &edit->run, session);
}

/* An agent's is left out: its next start expects nothing of it but the home, and must not fail. */
void sessions_inherit(Arena *arena, Run *run, const Run *source) {
    SessionMemories all = sessions_of(arena, source), lost = {0};
    for (const SessionMemory *old = all.items; old && old < all.items + all.count; old++)
        if (old->worker && !old->told && !old->agent &&
            session_find(arena, source, old->id)->opened == old->opened)
            PUSH(arena, &lost,
                 (SessionMemory){old->id, .worker = old->worker, .cause = "run_ended", .reported = true});
    write_all(arena, run, lost);
}

WorkspaceView step_view(const SessionMemory *open, const Op *request) {
    return open ? view_of_session(open->agent, open->own_tools)
                : view_of_session(request->agent != NULL, request->agent && request->agent->own_tools);
}

void session_pin(Arena *arena, const Run *run, OpRecord *step, const Op *request) {
    const SessionMemory *session = session_find(arena, run, step->session_id);
    session = session_is_open(session, run) ? session : NULL;
    step->session_opened = session ? session->opened : step->number;
    step->session_network = session ? session->network : request->network;
    step->workspace_view = step_view(session, request);
    step->workspace_hash = workspace_seen(run->workspace, step->workspace_view).hash;
    step->session_programs = session ? session->programs : (Texts){0};
}

static SessionMemory *session_of_step(Arena *arena, const Run *run, const OpRecord *op) {
    SessionMemory *session = op->session_id ? session_find(arena, run, op->session_id) : NULL;
    return session && op->attempt > 0 && session->opened == op->session_opened ? session : NULL;
}

/* Whether the call, which is starting, replaces a session of its server that has closed. That may have
 * happened while it waited for approval. */
static bool replace_server(Arena *arena, Run *run, OpRecord *call) {
    SessionMemory *old = session_find(arena, run, call->session_id);
    if (session_is_open(old, run))
        return false;
    call->session_opened = call->number;
    if (!old || !old->worker)
        return false;
    old->told = call->number;
    session_store(arena, run, old);
    return true;
}

void session_remember(RunEdit *edit, OpRecord *op, const Op *starting) {
    Run *run = &edit->run;
    bool replaces = starting && starting->server && replace_server(edit->arena, run, op);
    SessionMemory *session = session_of_step(edit->arena, run, op);
    SessionMemory opened = {op->session_id, op->id, op->number, run_ends_at(run), op->session_network};
    if (!session && starting && op->session_opened == op->number) {
        opened.agent = starting->agent != NULL;
        opened.own_tools = starting->agent && starting->agent->own_tools;
        opened.restarted = replaces ? op->number : 0;
        session = &opened;
    }
    if (!session)
        return;
    /* An opening step that came to nothing leaves nothing to tell of. */
    bool stillborn = op->ended_at && !session->worker && !session->told;
    if (!starting && !stillborn && session->sensitive >= op->sensitive)
        return;
    session->sensitive |= op->sensitive;
    session->told = stillborn ? op->number : session->told;
    if (starting) {
        op->sensitive = session->sensitive;
        session->last_step = op->id;
    }
    if (starting && op_spec(starting->kind)->runs_program) {
        texts_extend(edit->arena, &session->programs, TEXTS(op->id));
        if (step_is_large(starting))
            texts_extend(edit->arena, &session->large, TEXTS(op->id));
    }
    session_store(edit->arena, run, session);
}

Result session_check_link(const RunEdit *edit, const OpRecord *step, SessionMemory **session) {
    const Run *run = &edit->run;
    if (run->revoked || run->state != RUN_ACTIVE)
        return fail_plainly(run->revoked ? REASON_REVOKED : REASON_RUN_ENDED);
    *session = session_of_step(edit->arena, run, step);
    bool opening = *session && !(*session)->worker && !(*session)->cause && step->status == STATUS_RUNNING;
    return opening || session_is_open(*session, run) ? ok() : fail_plainly(REASON_SESSION_CLOSED);
}

const char *session_warning(Arena *arena, const Run *run, const OpRecord *op) {
    const SessionMemory *session = session_of_step(arena, run, op);
    if (session && session->restarted == op->number)
        return "The tool's server was started anew for this call. What it had in memory is gone; its files "
               "in "
               "the workspace remain.";
    if (!session_is_open(session, run) ||
        session->ends_at - run->read_at > MIN(WARNING_MAX_MS, run->max_runtime_ms / 5))
        return NULL;
    return text_format(arena,
                       "Session %s reaches the run's maxRuntimeMs in %lld s, at %s. Its processes and "
                       "variables end then, so save what you need to files.",
                       session->id, (long long)((session->ends_at - run->read_at) / SECOND_MS),
                       time_text(session->ends_at).text);
}
