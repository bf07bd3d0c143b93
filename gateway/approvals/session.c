#include "gateway/approvals/session.h"

#include "gateway/approvals/telling.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/views.h"

#include <sys/param.h>

enum { STEPS_SHOWN_MAX = 200 };
#define STEP_REQUEST_MAX (32 * KIB)

static const Shape step_shape = REPLY("EarlierStep", EarlierStep, ALWAYS(TEXT, "opId", EarlierStep, op_id),
                                      ALWAYS(TREE, "ending", EarlierStep, ending, &ending_shape),
                                      IF_SET(BOOL, "mayStillRun", EarlierStep, may_run),
                                      IF_SET(TREE, "readable", EarlierStep, readable, &readable_shape));
const Shape session_view_shape = REPLY("ApprovalSession", SessionView, ALWAYS(TEXT, "id", SessionView, id),
                                       ALWAYS(ENUM, "network", SessionView, network, network_mode_names),
                                       ALWAYS(BOOL, "opens", SessionView, opens),
                                       ALWAYS(OBJECTS, "steps", SessionView, steps, &step_shape),
                                       ALWAYS(BOOL, "stepsTruncated", SessionView, steps_truncated),
                                       IF_SET(TREE, "recipient", SessionView, recipient, &readable_shape));

/* *readable stays NULL unless *op is made out. */
static Result read_step(const Request *request, const OpRecord *step, const OpRecord *earlier, Op *op,
                        Json **readable) {
    if (!earlier->request.data || earlier->sensitive > step->sensitive)
        return ok();
    TRY(op_parse_claimed(request->claim, request->arena, earlier->request, op));
    return readable_claimed(request, request->arena, op, earlier->request.size, NULL, NULL, readable);
}

Result session_view(const Request *request, const char *org, const OpRecord *step, Op *naming,
                    SessionView *view) {
    Arena *arena = request->arena;
    *view = (SessionView){step->session_id, step->session_network, step->session_opened == step->number};
    OpRecords steps;
    Op op;
    int64_t most =
        MIN(STEPS_SHOWN_MAX + (int64_t)step->session_programs.count, step->number - step->session_opened);
    TRY(claim_more(request->claim, (size_t)(most * STEP_REQUEST_MAX)));
    TRY(ops_earlier_steps(request->db, arena, org, step, STEPS_SHOWN_MAX + 1, STEP_REQUEST_MAX, &steps));
    view->steps_truncated = steps.count > STEPS_SHOWN_MAX;
    for (size_t i = steps.count; i-- > 0;) {
        const OpRecord *earlier = &steps.items[i];
        EarlierStep shown = {earlier->id, op_ending(arena, earlier),
                             texts_contain(step->session_programs, earlier->id)};
        if (i >= STEPS_SHOWN_MAX && !shown.may_run)
            continue;
        TRY(read_step(request, step, earlier, &op, &shown.readable));
        PUSH(arena, &view->steps, shown);
    }
    if (naming->step != STEP_WRITE)
        return ok();
    OpRecord start;
    TRY(op_get(request->db, arena, org, step->run_id, naming->process_id, WITH_REQUEST, &start));
    TRY(read_step(request, step, &start, &op, &view->recipient));
    if (view->recipient) {
        op.input = naming->input;
        *naming = op;
    }
    return ok();
}
