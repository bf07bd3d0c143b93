#include "gateway/ops/download.h"

#include "gateway/ops/batch.h"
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

static Result add_labels(Request *request, const Run *run, Texts labels) {
    EditLoop loop = {request->gateway, request->arena, {request->org, run->id}};
    while (edit_begin(&loop)) {
        run_add_labels(loop.edit, NULL, labels);
        edit_commit(&loop, ok());
    }
    return loop.result;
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

/* `approval_id` may be NULL. */
static Result decide_read(Request *request, Arena *arena, const Run *run, const Download *download,
                          const char *approval_id, Decision *decision) {
    Op op;
    Subject read = {.op = &op};
    TRY(run_publication(request->gateway, arena, request->org, run->id, &read.publication));
    TRY(as_read(arena, download->path, &op));
    FactsQuery query = {.subject = &read,
                        .policy = read.publication->policy,
                        .run = run,
                        .moment = FACTS_TO_DOWNLOAD,
                        .approval_id = approval_id,
                        .sensitive = download->sensitive};
    AUTO_TX Tx *tx = tx_begin(request->db, arena, request->org);
    Facts facts;
    TRY(facts_gather(tx, &query, &facts));
    *decision = policy_restrict(arena, query.policy, &facts);
    return ok();
}

static Result find_approval(Request *request, const Run *run, const Download *download, const char **id) {
    AUTO_TX Tx *tx = request_tx(request);
    return artifact_approval(tx, run->id, download->path, download->hash, id);
}

Result download_is_plain(Request *request, const Run *run, const Download *download, bool *plain) {
    AUTO_ARENA Arena *arena = arena_new();
    Decision decision;
    TRY(decide_read(request, arena, run, download, NULL, &decision));
    *plain = decision.effect == EFFECT_ALLOW;
    for (size_t i = 0; i < decision.add_labels.count; i++)
        *plain &= texts_contain(run->labels, decision.add_labels.items[i]);
    return ok();
}

Result download_decide(Request *request, const Run *run, const Download *download) {
    if (request->caller.kind == CALLER_PERSON || !download->path)
        return ok();
    Arena *arena = request->arena;
    Decision decision;
    TRY(decide_read(request, arena, run, download, NULL, &decision));
    if (decision.effect == EFFECT_REQUIRE_APPROVAL) {
        /* A rule that a person answered for the op that wrote the file asks nobody again. */
        const char *approval_id = NULL;
        TRY(find_approval(request, run, download, &approval_id));
        TRY(decide_read(request, arena, run, download, approval_id, &decision));
    }
    if (decision.add_labels.count > 0)
        TRY(add_labels(request, run, decision.add_labels));
    return decision.effect == EFFECT_ALLOW ? ok() : refuse(request, run, download, &decision);
}
