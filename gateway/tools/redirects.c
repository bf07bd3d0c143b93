/* Policy decided a call on its vendor's host, so a redirect must not get past a rule about another one. */
#include "gateway/ops/facts.h"
#include "gateway/tools/tools.h"

static bool asks_nothing_new(const Decision *before, const Decision *after) {
    for (size_t i = 0; i < after->requirements.count; i++) {
        bool asked = false;
        for (size_t each = 0; each < before->requirements.count; each++)
            asked |=
                text_equal(before->requirements.items[each].rule_id, after->requirements.items[i].rule_id);
        if (!asked)
            return false;
    }
    for (size_t i = 0; i < after->add_labels.count; i++)
        if (!texts_contain(before->add_labels, after->add_labels.items[i]))
            return false;
    return after->effect != EFFECT_DENY && (before->mark_sensitive || !after->mark_sensitive);
}

Result tool_check_redirect(void *context, const Url *url) {
    const ToolWork *work = context;
    const PermitTerms *terms = work->terms;
    const Policy *policy = terms->publication->policy;
    Subject subject;
    TRY(subject_prepare(work->service->gateway, work->arena, work->org, terms->key.run_id, terms->publication,
                        terms->op, &subject));
    OpRecord op;
    TRY(op_get(work->db, work->arena, work->org, terms->key.run_id, terms->key.op_id, 0, &op));
    AUTO_TX Tx *tx = tx_begin(work->db, work->arena, work->org);
    Run run;
    TRY(run_find(tx, terms->key.run_id, &run));
    FactsQuery query = {
        .subject = &subject, .policy = policy, .run = &run, .op = &op, .moment = FACTS_AS_DECIDED};
    FactsLoaded loaded;
    TRY(facts_load(tx, &query, &loaded));
    Facts decided = facts_assemble(work->arena, &query, &loaded);
    query.destination = url;
    Facts redirected = facts_assemble(work->arena, &query, &loaded);
    Decision before = policy_restrict(work->arena, policy, &decided),
             after = policy_restrict(work->arena, policy, &redirected);
    if (!asks_nothing_new(&before, &after))
        return fail(REASON_REDIRECT_REFUSED, "%s, a host that the policy treats more strictly.",
                    url->authority);
    Json *origins = json_get(work->details, "redirectOrigins");
    json_append(origins ? origins : json_set_array(work->details, "redirectOrigins"),
                json_new_text(work->arena, url->origin));
    return ok();
}
