#include "gateway/ops/agent_ops.h"

#include "gateway/ops/session_memory.h"
#include "lib/wire/agent.h"

OpPart agent_part_of(const Op *op) {
    bool idle = op->step == STEP_LIST || op->step == STEP_WAIT;
    return op->agent                                              ? PART_AGENT_START
           : idle && text_equal(op->session_id, AGENT_SESSION_ID) ? PART_UPKEEP
                                                                  : PART_NONE;
}

OpPart agent_part_at_end(const OpRecord *op, const Json *result) {
    if (op->part != PART_UPKEEP)
        return op->part;
    if (op->workspace_view == VIEW_SHARED) /* a plain session with that name */
        return PART_NONE;
    return json_get(result, "exitCode") ? PART_AGENT_END : PART_UPKEEP;
}

OptionalInt agent_exit_code_or(const OpRecord *op, const Json *result, OptionalInt otherwise) {
    bool ended = agent_part_at_end(op, result) == PART_AGENT_END;
    return ended ? SOME(json_int_or(json_get(result, "exitCode"), 0)) : otherwise;
}

void agent_step_set_view(RunEdit *edit, OpRecord *draft) {
    const SessionMemory *session =
        draft->session_id ? session_find(edit->arena, &edit->run, draft->session_id) : NULL;
    if (!session || !session->agent || session->cause)
        return;
    draft->workspace_view = view_of_session(true, session->own_tools);
    draft->workspace_hash = workspace_seen(edit->run.workspace, draft->workspace_view).hash;
}

const char *agent_exposed_by(RunEdit *edit, const OpRecord *op) {
    if (!op->sensitive || op->attempt == 0 || !edit->run.sessions)
        return NULL;
    const SessionMemory *session = session_find(edit->arena, &edit->run, AGENT_SESSION_ID);
    bool newly = session && session->agent && !session->sensitive && !session->cause && !session->told;
    return newly ? session->opened_by : NULL;
}
