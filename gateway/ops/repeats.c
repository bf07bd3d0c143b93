#include "gateway/ops/repeats.h"

#include "gateway/ops/facts.h"
#include "gateway/ops/machine.h"
#include "lib/store/approvals.h"

static Result share_sandbox(RunEdit *edit, const OpRecord *call, const OpRecord *other, bool *shared) {
    const OpRecord *parent, *other_parent;
    TRY(edit_require_op(edit, call->parent_id, &parent));
    TRY(edit_require_op(edit, other->parent_id, &other_parent));
    *shared = text_equal(parent->id, other_parent->id) ||
              (parent->session_id && parent->session_opened == other_parent->session_opened);
    return ok();
}

static bool clears_all(Requirements asked, Requirements wanted) {
    size_t cleared = 0;
    for (size_t i = 0; i < wanted.count; i++)
        for (size_t k = 0; k < asked.count; k++)
            cleared += asked.items[k].once && text_equal(asked.items[k].rule_id, wanted.items[i].rule_id) &&
                       text_equal(asked.items[k].clearance, wanted.items[i].clearance);
    return cleared == wanted.count;
}

Result repeat_find(RunEdit *edit, const OpRecord *draft, const Subject *subject, const OpRecord **earlier) {
    EditedOps open, asking = {0};
    *earlier = NULL;
    TRY(edit_open_ops(edit, &open));
    for (size_t i = 0; i < open.count; i++) {
        const OpRecord *op = open.items[i];
        OpState state = op_state(op);
        if (!op->parent_id || !text_equal(op->tool, draft->tool) ||
            (state != STATE_ASKING && state != STATE_APPROVED))
            continue;
        bool repeated = hash_equal(op->request_hash, draft->request_hash);
        if (repeated)
            TRY(share_sandbox(edit, draft, op, &repeated));
        if (repeated) {
            *earlier = op;
            return ok();
        }
        if (state == STATE_ASKING)
            PUSH(edit->arena, &asking, op);
    }
    if (asking.count == 0)
        return ok();

    const Policy *policy = subject->publication->policy;
    Facts facts;
    TRY(facts_gather(edit->tx,
                     &(FactsQuery){.subject = subject, .policy = policy, .run = &edit->run, .op = draft},
                     &facts));
    Decision decision = subject_decide(edit->arena, subject, policy, &facts);
    for (size_t i = 0; decision.effect == EFFECT_REQUIRE_APPROVAL && i < asking.count && !*earlier; i++) {
        Approval approval;
        TRY(approval_find(edit->tx, asking.items[i]->approval_id, &approval));
        if (clears_all(approval.requirements, decision.requirements))
            *earlier = asking.items[i];
    }
    return ok();
}
