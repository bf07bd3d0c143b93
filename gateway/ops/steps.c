#include "gateway/ops/steps.h"

#include "gateway/ops/record.h"
#include "gateway/ops/started_programs.h"
#include "gateway/ops/transition.h"
#include "lib/store/sessions.h"

#include <sys/param.h>

enum { STEPS_WAITING_MAX = 256, PROGRAMS_MAX = 64, LARGE_PROGRAMS_MAX = 2 };

Result steps_ahead(RunEdit *edit, const OpRecord *op, EditedOps *ahead) {
    EditedOps open = *ahead = (EditedOps){0};
    if (op->session_id && edit->run.open_ops > (op->number > 0))
        TRY(edit_open_ops(edit, &open));
    for (size_t i = 0; i < open.count && open.items[i]->number != op->number; i++)
        if (text_equal(open.items[i]->session_id, op->session_id))
            PUSH(edit->arena, ahead, open.items[i]);
    return ok();
}

Result step_defer(RunEdit *edit, const OpRecord *op, const Op *request, EditedOps ahead) {
    bool closes = request->step == STEP_CLOSE;
    if (!closes && ahead.count > STEPS_WAITING_MAX)
        return op_apply(
            edit, op,
            &(OpChange){INPUT_REFUSED, .status = STATUS_DENIED,
                        .verdict = fail(REASON_RATE_LIMITED,
                                        "%d steps already wait their turn in session %s; wait for "
                                        "their results, then send this one with a new id.",
                                        STEPS_WAITING_MAX, op->session_id)});
    TRY(op_apply(edit, op, &(OpChange){INPUT_DEFERRED, &(OpAttempt){.request = request}}));
    for (size_t i = 0; closes && i < ahead.count; i++)
        TRY(op_stop(edit, ahead.items[i], REASON_CANCELLED, (Actor){op->runner_id, "runner"}));
    return ok();
}

static Result closed(const SessionMemory *session) {
    static const TextPair causes[] = {
        {"idle", "it stood idle for too long"},
        {"lifetime", "it reached the run's maxRuntimeMs"},
        {"memory_limit", "it ran out of memory"},
        {"worker_lost", "its worker was lost"},
        {"worker_stopped", "its worker was stopped"},
        {"displaced", "its worker was full, and this org had more than its share"},
        {"closed_by_person", "a person closed it"},
        {"run_ended", "it belonged to the run that this one continues"},
    };
    const char *cause = session->cause ? session->cause : "lifetime", *why = "its sandbox ended";
    for (size_t i = 0; i < COUNT(causes); i++)
        if (text_equal(causes[i].key, cause))
            why = causes[i].value;
    return fail(REASON_SESSION_CLOSED,
                "Session %s has closed, because %s (%s). This step did not run. The session's processes and "
                "variables are gone, and the workspace's files remain; the next exec_argv or exec_code opens "
                "a new one.",
                session->id, why, cause);
}

/* Nothing else runs beside an agent, and its input and output are its runner's alone. */
static Result check_agent(const SessionMemory *session, const Op *request) {
    if (request->agent && session->agent)
        return fail(REASON_CONFLICT,
                    "This run has an agent already; close session %s before starting another.", session->id);
    if (request->agent)
        return fail(REASON_CONFLICT, "Session %s is open, and an agent needs a new one; close it first.",
                    session->id);
    if (session->agent && (!request->step || request->step == STEP_READ || request->step == STEP_WRITE))
        return fail(REASON_OP_NOT_ALLOWED,
                    "Session %s is an agent's, and takes only the actions wait, list, signal and close; use "
                    "another sessionId.",
                    session->id);
    return ok();
}

static Result check_open(const SessionMemory *session, const Op *request) {
    TRY(check_agent(session, request));
    if (json_get(request->args, "network") && request->network != session->network)
        return fail(
            REASON_NETWORK_NOT_ALLOWED,
            "Session %s was opened with network \"%s\", and that cannot change. Leave network out, or "
            "for \"%s\" use another sessionId, or none, or close this session first.",
            session->id, network_mode_names[session->network], network_mode_names[request->network]);
    /* Rules must see the program that gets the text. */
    if (request->step == STEP_WRITE && !texts_contain(session->programs, request->process_id))
        return fail(REASON_NOT_FOUND, "Session %s has no running process %s; the action list shows them.",
                    session->id, request->process_id);
    if (!op_spec(request->kind)->runs_program)
        return ok();
    if (session->programs.count >= PROGRAMS_MAX)
        return fail(REASON_QUOTA_EXCEEDED,
                    "Session %s has %d programs that are not known to have ended; use the action list, or "
                    "close the session.",
                    session->id, PROGRAMS_MAX);
    if (session->large.count >= LARGE_PROGRAMS_MAX && step_is_large(request))
        return fail(REASON_TOO_LARGE,
                    "Session %s still runs %d programs that began with over %d KiB of arguments and input; "
                    "put this one's in a file.",
                    session->id, LARGE_PROGRAMS_MAX, (int)(STEP_USUAL_MAX / KIB));
    return ok();
}

static bool is_news(const SessionMemory *session, const Run *run) {
    return session && session->worker && !session->told && !session_is_open(session, run);
}

/* For the op that has this number. One that is `for_another` session must not open a new one. */
static Result check_session(Arena *arena, const Run *run, const SessionMemory *session, const Op *request,
                            int64_t number, bool for_another) {
    if (request->background && step_is_large(request))
        return fail(REASON_TOO_LARGE,
                    "In the background, argv and stdin may have %d KiB together; put the rest in "
                    "a file, or send it with the action write.",
                    (int)(STEP_USUAL_MAX / KIB));
    if (session_is_open(session, run))
        return check_open(session, request);
    if (request->server) /* it starts anew, and the call's line says so */
        return sessions_check_room(arena, run);
    if (is_news(session, run) || (session && session->worker && number <= session->told))
        return closed(session);
    if (for_another || !op_spec(request->kind)->runs_program)
        return fail(
            REASON_SESSION_CLOSED,
            "Session %s is not open; exec_argv with a sessionId or background, or exec_code, opens it.",
            request->session_id);
    return sessions_check_room(arena, run);
}

Result step_check(RunEdit *edit, const OpRecord *op, const Op *request) {
    if (!op->session_id)
        return ok();
    Run *run = &edit->run;
    SessionMemory *session = session_find(edit->arena, run, op->session_id);
    Result verdict = check_session(edit->arena, run, session, request, op->number,
                                   op->approved && op->session_opened != op->number);
    /* Every step that was sent before the agent could know counts on the old session too. */
    if (verdict.reason == REASON_SESSION_CLOSED && is_news(session, run)) {
        session->told = run->op_count;
        session_store(edit->arena, run, session);
    }
    return verdict;
}

Result step_foresee(Arena *arena, const Run *run, const Op *request) {
    if (!op_in_process_session(request))
        return ok();
    return check_session(arena, run, session_find(arena, run, request->session_id), request,
                         run->op_count + 1, false);
}

StepTerms step_terms(Arena *arena, const Run *run, const OpRecord *op, const Op *request) {
    const SessionMemory *session = session_find(arena, run, op->session_id);
    bool opens = op->session_opened == op->number;
    bool agent = opens ? request->agent != NULL : session && session->agent;
    bool own_tools = agent && (opens ? request->agent->own_tools : session->own_tools);
    return (StepTerms){.session = {.kind = SESSION_PROCESS,
                                   .id = request->session_id,
                                   .opens = opens,
                                   .closes = request->step == STEP_CLOSE,
                                   .alone = op->approved && !agent,
                                   .agent = agent,
                                   .own_tools = own_tools,
                                   .recorded = session && !opens ? session->recorded : 0,
                                   .merged_step = session ? text_copy(arena, session->merged_step) : NULL,
                                   .lifetime_ms = MAX(1, session ? session->ends_at - run->read_at : 0)},
                       .network = op->session_network,
                       .received = session ? session->received : 0,
                       .worker = session && !opens ? session->worker : NULL};
}

static Texts those_among(Arena *arena, Texts steps, Texts kept, const char *but) {
    Texts among = {0};
    for (size_t i = 0; i < steps.count; i++)
        if (texts_contain(kept, steps.items[i]) && !text_equal(steps.items[i], but))
            PUSH(arena, &among, steps.items[i]);
    return among;
}

/* What an approved program in the foreground leaves has been killed, though the report may come too soon to
 * show that. */
static void forget_ended(Arena *arena, SessionMemory *session, const OpRecord *op, const Op *request,
                         const Outcome *outcome) {
    bool killed = op->approved && !request->background && !request->language && succeeded(outcome->verdict);
    Texts left = outcome->session.worker ? outcome->session.programs : session->programs;
    session->programs =
        those_among(arena, session->programs, left, killed || outcome->untaken ? op->id : NULL);
    session->large = those_among(arena, session->large, session->programs, NULL);
}

void step_conclude(RunEdit *edit, const OpRecord *op, const Op *request, const Outcome *outcome,
                   int64_t before, bool merged) {
    SessionMemory *session = op->session_id ? session_find(edit->arena, &edit->run, op->session_id) : NULL;
    if (!session || session->opened != op->session_opened)
        return;
    Reason reason = outcome->verdict.reason;
    StoredSession row = {.run_id = op->run_id,
                         .kind = SESSION_PROCESS,
                         .id = session->id,
                         .worker = session->worker ? session->worker : outcome->session.worker,
                         .op_id = session->opened_by};
    /* One whose worker could not be found must not run on when that is back. */
    bool given_up = outcome->untaken && reason == REASON_SESSION_CLOSED;
    if (outcome->session.closed)
        session_remove(edit->tx, &row, NULL);
    else if (row.worker && (given_up || !session->worker))
        session_set_confirmed(edit->tx, &row, !given_up);
    started_programs_record(edit, op, session, outcome);
    forget_ended(edit->arena, session, op, request, outcome);
    if (outcome->session.worker) {
        session->worker = outcome->session.worker;
        session->merged_step = merged ? op->id : session->merged_step;
        session->restarted = outcome->session.restarted ? op->number : session->restarted;
        session->received = op->workspace_version;
        session->merged = edit->run.workspace.version > before ? edit->run.workspace.version : 0;
    }
    if (outcome->session.closed || reason == REASON_SESSION_CLOSED) {
        session->cause = session->cause             ? session->cause
                         : failed(outcome->verdict) ? reason_name(reason)
                                                    : "closed";
        session->reported |= outcome->session.closed;
        session->told = request->step == STEP_CLOSE       ? op->number
                        : reason == REASON_SESSION_CLOSED ? edit->run.op_count
                                                          : 0;
    }
    session_store(edit->arena, &edit->run, session);
}
