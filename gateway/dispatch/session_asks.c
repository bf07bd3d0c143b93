#include "gateway/dispatch/session_asks.h"

#include "gateway/dispatch/attempt.h"

static const char *lasting_program(const SessionMemory *session) {
    return session->programs.count ? session->programs.items[session->programs.count - 1]
                                   : session->opened_by;
}

static Result load_request(RunEdit *edit, const char *op_id, const Op **request) {
    OpRecords found;
    TRY(ops_requests(edit->tx, edit->run.id, TEXTS(op_id), &found));
    if (found.count == 0 || !found.items[0].request.data)
        return fail_plainly(REASON_ERASED);
    Op *op = NEW(edit->arena, Op);
    *request = op;
    return op_parse(edit->arena, found.items[0].request, op);
}

/* An opening step that one worker turned away goes to another under a second grant. */
static Result check_worker(const SessionMemory *session, const Grant *opening) {
    return !session->worker || text_equal(session->worker, opening->worker)
               ? ok()
               : fail(REASON_FORBIDDEN, "The session is on another worker.");
}

Result session_asker_find(RunEdit *edit, const Grant *opening, const char *step_id, SessionAsker *asker) {
    const OpRecord *opener, *newest;
    SessionMemory *session;
    TRY(edit_require_op(edit, opening->op_id, &opener));
    TRY(session_check_link(edit, opener, &session));
    TRY(check_worker(session, opening));
    TRY(edit_require_op(edit, session->last_step, &newest));
    bool running = text_equal(step_id, newest->id) && newest->status == STATUS_RUNNING &&
                   newest->cancel_reason == REASON_OK;
    asker->newest = *newest;
    asker->newest.approved &= running;
    asker->program = newest;
    if (!opening->session->server && (!running || !op_spec(newest->kind)->runs_program))
        TRY(edit_require_op(edit, lasting_program(session), &asker->program));
    return load_request(edit, asker->program->id, &asker->request);
}

Result session_call_parent(Db *db, Arena *arena, const Grant *opening, const char *step_id,
                           AttemptKey *parent) {
    Run run;
    TRY(run_get(db, arena, opening->org, opening->run_id, &run));
    const SessionMemory *session = session_opened_by(arena, &run, opening->op_id);
    if (run.state != RUN_ACTIVE)
        return fail_plainly(REASON_RUN_ENDED);
    if (!session || session->cause || session->told)
        return fail_plainly(REASON_SESSION_CLOSED);
    TRY(check_worker(session, opening));
    *parent = grant_attempt(opening);
    if (text_equal(session->last_step, step_id))
        parent->op_id = step_id;
    return ok();
}
