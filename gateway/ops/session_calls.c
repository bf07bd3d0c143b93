#include "gateway/ops/session_calls.h"

#include "gateway/ops/session_memory.h"

Result session_calls_left(RunEdit *edit, const char *session_id, EditedOps *calls) {
    if (edit->run.open_ops == 0 ||
        session_is_open(session_find(edit->arena, &edit->run, session_id), &edit->run))
        return ok();
    EditedOps open;
    TRY(edit_open_ops(edit, &open));
    for (size_t i = 0; i < open.count; i++) {
        const OpRecord *call = open.items[i], *parent;
        if (!call->parent_id || call->attempt > 0)
            continue;
        TRY(edit_require_op(edit, call->parent_id, &parent));
        if (text_equal(parent->session_id, session_id))
            PUSH(edit->arena, calls, call);
    }
    return ok();
}
