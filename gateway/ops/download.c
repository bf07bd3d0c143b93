#include "gateway/ops/download.h"

#include "gateway/ops/decide.h"
#include "gateway/ops/facts.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/record.h"
#include "lib/store/events.h"

/* It asks for one byte, since rules on an op's inline output are not about files. */
static Result as_read(Arena *arena, const char *path, Op *op) {
    Json *line = json_new_object(arena), *args = json_set_object(line, "args");
    json_set_text(line, "op", op_names[OP_ARTIFACT_READ]);
    json_set_text(args, "path", path);
    json_set_int(args, "maxBytes", 1);
    return op_parse(arena, json_compact(arena, line), op);
}

/* A rule that a person answered for the op that wrote the file asks nobody again. */
static Result add_answered_rules(Request *request, const Run *run, const Download *download, Facts *facts) {
    AUTO_TX Tx *tx = request_tx(request);
    const char *id = NULL;
    TRY(artifact_approval(tx, run->id, download->path, download->hash, &id));
    return id ? facts_add_approval(tx, request->arena, id, facts) : ok();
}

static Result label(RunEdit *edit, void *context) {
    run_add_labels(edit, NULL, *(const Texts *)context);
    return ok();
}

static Result refuse(Request *request, const Run *run, const Download *download, const Decision *decision) {
    Json *references = json_new_array(request->arena);
    json_append(references, download->reference);
    Event event = run_event(run, "artifact.denied");
    event.actor = caller_actor(&request->caller);
    event.rule_id = decision->rule_id;
    event.decision = effect_names[EFFECT_DENY];
    event.reason = REASON_POLICY_DENIED;
    event.artifacts = references;
    TRY(events_record(request->db, request->org, &event));
    if (decision->effect == EFFECT_DENY)
        return fail(REASON_POLICY_DENIED, "A download counts as an artifact_read. %s", decision->message);
    return fail(
        REASON_POLICY_DENIED,
        "Rule \"%s\" wants a person to approve reading this file, and a download cannot wait for one. "
        "Send an artifact_read, or have an expert fetch it with `capgate artifacts get`.",
        decision->rule_id);
}

static Result read_facts(Request *request, Arena *arena, const Run *run, const Download *download,
                         Facts *facts, const Policy **policy) {
    const Publication *publication;
    Op *op = NEW(arena, Op);
    TRY(run_publication(request->gateway, arena, request->org, run->id, &publication));
    TRY(as_read(arena, download->path, op));
    Subject read = {op, publication, ok(),
                    .facts = {op, &publication->manifest, .sensitive = download->sensitive}};
    *facts = facts_in_run(&read, run);
    *policy = publication->policy;
    return ok();
}

Result download_is_plain(Request *request, const Run *run, const Download *download, bool *plain) {
    AUTO_ARENA Arena *arena = arena_new();
    Facts facts;
    const Policy *policy = NULL;
    TRY(read_facts(request, arena, run, download, &facts, &policy));
    Decision decision = policy_restrict(arena, policy, &facts);
    *plain = decision.effect == EFFECT_ALLOW;
    for (size_t i = 0; i < decision.add_labels.count; i++)
        *plain &= texts_contain(run->labels, decision.add_labels.items[i]);
    return ok();
}

Result download_decide(Request *request, const Run *run, const Download *download) {
    if (request->caller.kind == CALLER_PERSON || !download->path)
        return ok();
    Arena *arena = request->arena;
    Facts facts;
    const Policy *policy = NULL;
    TRY(read_facts(request, arena, run, download, &facts, &policy));
    Decision decision = policy_restrict(arena, policy, &facts);
    if (decision.effect == EFFECT_REQUIRE_APPROVAL) {
        TRY(add_answered_rules(request, run, download, &facts));
        decision = policy_restrict(arena, policy, &facts);
    }
    if (decision.add_labels.count > 0)
        TRY(run_edit(request->gateway, arena, (EditTarget){request->org, run->id}, label,
                     &decision.add_labels));
    return decision.effect == EFFECT_ALLOW ? ok() : refuse(request, run, download, &decision);
}
