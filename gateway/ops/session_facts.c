#include "gateway/ops/session_facts.h"

static const OpAgent *agent_of_view(WorkspaceView view) {
    static const OpAgent plain = {0}, with_tools = {.own_tools = true};
    return view == VIEW_WHOLE ? &with_tools : &plain;
}

SessionFacts session_facts(Arena *arena, const Run *run, const Op *op, const OpRecord *pinned,
                           bool as_decided) {
    if (!op_in_process_session(op))
        return (SessionFacts){0};
    const SessionMemory *session = as_decided ? NULL : session_find(arena, run, op->session_id);
    if (pinned ? session && session->opened != pinned->session_opened : !session_is_open(session, run))
        session = NULL;
    Op *seen = NEW(arena, Op);
    *seen = *op;
    SessionFacts added = {seen, .sees_files = op->step != STEP_CLOSE,
                          .view = pinned ? pinned->workspace_view : step_view(session, op),
                          .sensitive = session && session->sensitive};
    if (!seen->agent && added.view != VIEW_SHARED)
        seen->agent = agent_of_view(added.view);
    if (!added.sees_files)
        return added;
    if (op->server) {
        added.sees_files = false;
        added.server = op->server->reach.shown.count ? op->server : NULL;
    }
    Texts programs = {0};
    if (session) {
        programs = session->programs;
        added.opened = session->opened;
        seen->network = session->network;
    } else if (pinned && pinned->session_opened) {
        added.opened = pinned->session_opened;
        seen->network = pinned->session_network;
        programs = pinned->session_programs;
    }
    for (size_t i = 0; i < programs.count; i++) {
        if (op->step == STEP_WRITE && text_equal(programs.items[i], op->process_id))
            added.recipient = programs.items[i];
        else if (!pinned || !text_equal(programs.items[i], pinned->id))
            PUSH(arena, &added.programs, programs.items[i]);
    }
    return added;
}

Result session_server_load(Tx *tx, const Run *run, SessionFacts *session) {
    if (!session->server || session->sensitive || run->workspace.sensitive_files == 0)
        return ok();
    return workspace_folders_sensitive(tx, run->id, run->workspace.version, session->server->reach.shown,
                                       &session->sensitive);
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
        if (text_equal(program->id, session->recipient))
            programs->recipient = program;
        else
            PUSH(arena, &programs->bystanders, program);
    }
    return ok();
}
