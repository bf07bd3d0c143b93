/* Deciding a sandbox's connections, under the run's lock like any other decision. */
#include "gateway/dispatch/link.h"

#include "gateway/ops/decide.h"
#include "gateway/ops/facts.h"
#include "gateway/ops/record.h"
#include "lib/store/events.h"

typedef struct {
    const LinkAsker *asker;
    const Subject *subject;
    const Destinations *asked;
    Result *verdicts;
} Deciding;

static Result verdict_of(const Decision *decision) {
    if (decision->effect == EFFECT_ALLOW)
        return ok();
    if (decision->effect == EFFECT_DENY)
        return fail(decision->reason == REASON_NETWORK_NOT_ALLOWED ? decision->reason : REASON_POLICY_DENIED,
                    "%s", decision->message);
    return fail(
        REASON_POLICY_DENIED,
        "Rule \"%s\" now wants a person to approve this way out, and a connection cannot wait for one. "
        "Save what is to be sent, and send it from a new op, so that they are asked.",
        decision->requirements.count ? decision->requirements.items[0].rule_id : decision->rule_id);
}

static void record(RunEdit *edit, const OpRecord *op, const Destination *to, const char *rule_id,
                   Result verdict, bool was_open) {
    Json *details = op_details(edit, op);
    json_set_text(details, "host", to->host);
    json_set_int(details, "port", to->port);
    if (was_open)
        json_set_bool(details, "closed", true);
    Event event = op_event(edit, op, succeeded(verdict) ? "network.allowed" : "network.denied");
    event.rule_id = rule_id;
    event.decision = effect_names[succeeded(verdict) ? EFFECT_ALLOW : EFFECT_DENY];
    event.reason = verdict.reason;
    event.details = details;
    events_append(edit->tx, &event);
}

static Result decide_one(RunEdit *edit, OpRecord *op, const Deciding *deciding, FactsQuery query,
                         const FactsLoaded *loaded, const Destination *to) {
    if (to->reason) {
        bool address = reason_from_name(to->reason) == REASON_ADDRESS_NOT_ALLOWED;
        Result refusal = fail_plainly(address ? REASON_ADDRESS_NOT_ALLOWED : REASON_NETWORK_NOT_ALLOWED);
        record(edit, op, to, RULE_MANIFEST, refusal, false);
        return refusal;
    }
    /* With the labels and the level that the destinations before this one left. */
    query.destination = &(Url){.host = to->host, .port = (int)to->port};
    Facts facts = facts_assemble(edit->arena, &query, loaded);
    Decision decision = policy_decide(edit->arena, query.policy, &facts);
    Result verdict = verdict_of(&decision);
    run_add_labels(edit, op, decision.add_labels);
    if (succeeded(verdict) && decision.mark_sensitive && !op->sensitive) {
        op->sensitive = true;
        edit_touch(edit, op);
    }
    if (failed(verdict) || !deciding->asked->open)
        record(edit, op, to, decision.rule_id, verdict, deciding->asked->open);
    return verdict;
}

static Result decide_all(RunEdit *edit, void *context) {
    const Deciding *deciding = context;
    const Grant *grant = deciding->asker->grant;
    OpRecord *op = NULL;
    TRY(edit_require_op(edit, grant->op_id, &op));
    if (op->status != STATUS_RUNNING || op->attempt != grant->attempt)
        return fail_plainly(REASON_LEASE_LAPSED);
    if (op->cancel_reason != REASON_OK)
        return fail_plainly(op->cancel_reason);
    FactsQuery query = {.subject = deciding->subject,
                        .policy = deciding->subject->publication->policy,
                        .run = &edit->run,
                        .op = op,
                        .moment = FACTS_TO_CONNECT};
    FactsLoaded loaded;
    TRY(facts_load(edit->tx, &query, &loaded));
    for (size_t i = 0; i < deciding->asked->list.count; i++)
        deciding->verdicts[i] =
            decide_one(edit, op, deciding, query, &loaded, &deciding->asked->list.items[i]);
    return ok();
}

Result link_decide(const LinkAsker *asker, const Op *op, Destinations *destinations) {
    Request *request = asker->request;
    Arena *arena = request->arena;
    const Grant *grant = asker->grant;
    Subject subject;
    TRY(subject_prepare(request->gateway, arena, grant->org, grant->run_id, asker->publication, op,
                        &subject));
    Deciding deciding = {asker, &subject, destinations, NEW_ARRAY(arena, Result, destinations->list.count)};
    TRY(run_edit(request->gateway, arena, (EditTarget){grant->org, grant->run_id, grant->op_id}, decide_all,
                 &deciding));
    for (size_t i = 0; i < destinations->list.count; i++) {
        const Result *verdict = &deciding.verdicts[i];
        destinations->list.items[i].reason = failed(*verdict) ? reason_name(verdict->reason) : NULL;
        destinations->list.items[i].message = failed(*verdict) ? verdict->message : NULL;
    }
    return ok();
}
