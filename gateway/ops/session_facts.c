#include "gateway/ops/session_facts.h"

SessionFacts session_facts(Arena *arena, const Run *run, const Op *op, const OpRecord *pinned) {
    if (!op_in_process_session(op))
        return (SessionFacts){0};
    const SessionMemory *session = session_find(arena, run, op->session_id);
    if (pinned ? session && session->opened != pinned->session_opened : !session_is_open(session, run))
        session = NULL;
    Op *seen = NEW(arena, Op);
    *seen = *op;
    SessionFacts facts = {seen, .sees_files = op->step != STEP_CLOSE,
                          .sensitive = session && session->sensitive};
    facts.opened = pinned ? pinned->session_opened : session ? session->opened : 0;
    if (pinned && pinned->number == facts.opened && !(session && session->worker))
        facts.opened = 0;
    if (!facts.sees_files)
        return facts;
    seen->network = pinned ? pinned->session_network : session ? session->network : op->network;
    for (size_t i = 0; session && i < session->programs.count; i++) {
        const char *id = session->programs.items[i];
        if (op->step == STEP_WRITE && text_equal(id, op->process_id))
            facts.recipient = id;
        else
            PUSH(arena, &facts.programs, id);
    }
    if (session && session->interpreter && !op->language)
        PUSH(arena, &facts.programs, session->interpreter);
    return facts;
}

Result session_programs_load(Tx *tx, const Run *run, const SessionFacts *session, bool all,
                             SessionPrograms *programs) {
    Arena *arena = tx_arena(tx);
    Texts ids = all ? texts_copy(arena, session->programs) : (Texts){0};
    if (session->recipient)
        PUSH(arena, &ids, session->recipient);
    OpRecords steps = {0};
    if (ids.count > 0)
        TRY(ops_requests(tx, run->id, ids, &steps));
    *programs = (SessionPrograms){0};
    for (size_t i = 0; i < steps.count; i++) {
        Op *program = NEW(arena, Op);
        if (!steps.items[i].request.data) /* which happens only once the run has ended */
            continue;
        TRY(op_parse(arena, steps.items[i].request, program));
        program->id = steps.items[i].id;
        program->network = session->op->network;
        if (text_equal(program->id, session->recipient))
            programs->recipient = program;
        else
            PUSH(arena, &programs->bystanders, program);
    }
    return ok();
}
