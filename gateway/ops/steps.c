#include "gateway/ops/steps.h"

#include "gateway/ops/record.h"
#include "gateway/ops/transition.h"
#include "lib/store/sessions.h"

#include <string.h>
#include <sys/param.h>

enum { STEPS_WAITING_MAX = 256, PROGRAMS_MAX = 64 };
/* A background process's request is read again for later steps, under the run's lock. */
#define BACKGROUND_REQUEST_MAX (256 * KIB)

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
    TRY(op_apply(edit, op, &(OpChange){INPUT_DEFERRED}));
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

static Result check_open(const SessionMemory *session, const Op *request) {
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
    if (request->background && session->programs.count >= PROGRAMS_MAX)
        return fail(
            REASON_QUOTA_EXCEEDED,
            "Session %s has %d processes that are not known to have ended; use the action list first.",
            session->id, PROGRAMS_MAX);
    return ok();
}

static Result check_session(RunEdit *edit, const OpRecord *op, const Op *request) {
    size_t size = request->input.size;
    for (size_t i = 0; i < request->argv.count; i++)
        size += strlen(request->argv.items[i]);
    if (request->background && size > (size_t)BACKGROUND_REQUEST_MAX)
        return fail(REASON_TOO_LARGE,
                    "In the background, argv and stdin may have %d KiB together; put the rest in "
                    "a file, or send it with the action write.",
                    (int)(BACKGROUND_REQUEST_MAX / KIB));
    SessionMemory *session = session_find(edit->arena, &edit->run, op->session_id);
    if (session_is_open(session, &edit->run))
        return check_open(session, request);
    /* Every step that was sent before the agent could know counts on the old session too. */
    if (session && session->worker && !session->told) {
        session->told = edit->run.op_count;
        session_store(edit->arena, &edit->run, session);
    }
    if (session && session->worker && op->number <= session->told)
        return closed(session);
    bool for_another = op->approved && op->session_opened != op->number;
    if (for_another || !op_spec(op->kind)->runs_program)
        return fail(
            REASON_SESSION_CLOSED,
            "Session %s is not open; exec_argv with a sessionId or background, or exec_code, opens it.",
            op->session_id);
    return ok();
}

Result step_check(RunEdit *edit, const OpRecord *op, const Op *request, bool *refused) {
    Result verdict = op->session_id ? check_session(edit, op, request) : ok();
    *refused = failed(verdict);
    OpInput input = op->approved ? INPUT_FORBIDDEN : INPUT_REFUSED;
    return *refused ? op_apply(edit, op, &(OpChange){input, .verdict = verdict}) : ok();
}

StepTerms step_terms(Arena *arena, const Run *run, const OpRecord *op, const Op *request) {
    const SessionMemory *session = session_find(arena, run, op->session_id);
    bool opens = op->session_opened == op->number;
    return (StepTerms){.session = {.kind = SESSION_PROCESS,
                                   .id = request->session_id,
                                   .opens = opens,
                                   .closes = request->step == STEP_CLOSE,
                                   .alone = op->approved,
                                   .merged_step = session ? text_copy(arena, session->merged_step) : NULL,
                                   .lifetime_ms = MAX(1, session ? session->ends_at - run->read_at : 0)},
                       .network = op->session_network,
                       .worker = session && !opens ? session->worker : NULL};
}

static bool has_ended(const Json *process) {
    return json_same(json_get(process, "running"), &(Json){JSON_BOOL});
}

/* The result is the supervisor's own, and signed. */
static Texts still_running(Arena *arena, Texts programs, const OpRecord *op, const Op *request,
                           const Json *result) {
    const Json *listed = json_get(result, "processes");
    const char *subject = request->background ? op->id : request->process_id;
    Texts running = {0};
    for (size_t i = 0; i < programs.count; i++) {
        const Json *process = text_equal(programs.items[i], subject) ? result : NULL;
        for (size_t k = 0; k < json_count(listed); k++)
            if (text_equal(json_get_text(json_at(listed, k), "processId"), programs.items[i]))
                process = json_at(listed, k);
        if (!has_ended(process) && (process || !listed))
            PUSH(arena, &running, programs.items[i]);
    }
    return running;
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
    if (outcome->session.worker) {
        session->worker = outcome->session.worker;
        session->programs = still_running(edit->arena, session->programs, op, request, outcome->result);
        session->merged_step = merged ? op->id : session->merged_step;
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
