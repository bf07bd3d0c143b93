#include "gateway/ops/subject.h"

#include "gateway/frame/claims.h"
#include "policy/ceiling.h"

#include <inttypes.h>

static const char *reference_of(const Op *op) {
    return op->kind == OP_ARTIFACT_WRITE ? op->write.content_ref
           : op->kind == OP_HTTP_REQUEST ? op->http.request_ref
                                         : NULL;
}

static Result load_request(Arena *arena, const char *org, MemoryClaim *claim, Subject *subject) {
    Blob blob = subject->reference.blob;
    int64_t most = subject->gateway->limits.body_max;
    if (blob.size <= most)
        TRY(claim_more(claim, (size_t)blob.size));
    TRY(blob_get(subject->gateway->db, arena, org, blob.hash, (size_t)most, &subject->referenced_request));
    Bytes text; /* a mistake in it is reported when the call is made from it */
    return succeeded(text_from_saved(arena, subject->referenced_request, &text)) ? claim_for_json(claim, text)
                                                                                 : ok();
}

static Result resolve_reference(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                                MemoryClaim *claim, Subject *subject) {
    const Op *op = subject->op;
    const char *id = reference_of(op);
    Artifact *artifact = &subject->reference;
    TRY(artifact_find(gateway->db, arena, org, id, artifact));
    if (!text_equal(artifact->run_id, run_id)) {
        *artifact = (Artifact){0};
        return artifact_missing(id);
    }
    subject->facts.sensitive = artifact->sensitive;
    subject->facts.content_ref_size = artifact->blob.size;
    if (artifact->path)
        PUSH(arena, &subject->facts.read_paths, artifact->path);
    if (op->kind == OP_HTTP_REQUEST)
        return load_request(arena, org, claim, subject);
    if (op->write.max_bytes > 0 && artifact->blob.size > op->write.max_bytes)
        return fail(REASON_TOO_LARGE, "%s has %" PRId64 " bytes, and maxBytes is %" PRId64 ".", id,
                    artifact->blob.size, op->write.max_bytes);
    return ok();
}

typedef struct {
    Arena *arena;
    Subject *subject;
} Describing;

static void describe_call(void *context) {
    Arena *arena = ((Describing *)context)->arena;
    Subject *subject = ((Describing *)context)->subject;
    const Publication *publication = subject->publication;
    Call *call = NEW(arena, Call);
    subject->flaw = call_prepare(arena, &publication->manifest, publication->tools, subject->op,
                                 subject->referenced_request, call);
    if (failed(subject->flaw))
        return;
    call_describe(call, &subject->facts);
    subject->external = call->effect != TOOL_READ;
    subject->call = call;
}

Result subject_prepare(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                       const Publication *publication, const Op *op, Subject *subject) {
    *subject = (Subject){op, publication, ok(),
                         .facts = {op, &publication->manifest, .text_body_parsed = true}, .gateway = gateway};
    MemoryClaim *claim = claim_new(gateway->budget, arena, org);
    size_t before = arena_size(arena);
    if (reference_of(op)) {
        subject->flaw = resolve_reference(gateway, arena, org, run_id, claim, subject);
        if (reason_status(subject->flaw.reason) >= 500 || failure_is_crowding(subject->flaw))
            return subject->flaw;
    }
    OpHandler handler = op_spec(op->kind)->handler;
    subject->external =
        handler != HANDLER_SHELL || (op->kind == OP_EXEC_ARGV && op->exec.network != NETWORK_OFF);
    if (handler == HANDLER_PROXY && succeeded(subject->flaw))
        claim_work(claim, arena_size(arena), describe_call, &(Describing){arena, subject});
    /* It is taken already, so waiting would only keep it longer. */
    return claim_admit(claim, arena_size(arena) - before, 0);
}

Result subject_parse_body(Subject *subject, Arena *arena, MemoryClaim *claim) {
    const Op *op = subject->op;
    if (op->kind != OP_HTTP_REQUEST)
        return ok();
    const Json *body = op->http.request_ref ? subject->facts.referenced_body : op->http.body;
    if (json_type(body) != JSON_STRING)
        return ok();
    Result parsed = json_parse_to_read(claim, arena, body->text, &subject->facts.text_body);
    return failure_is_crowding(parsed) ? parsed : ok();
}

Decision subject_decide(Arena *arena, const Subject *subject, const Policy *policy, const Facts *facts) {
    if (succeeded(subject->flaw) || failed(ceiling_check(facts->manifest, facts->mode, subject->op)))
        return policy_decide(arena, policy, facts);
    return (Decision){.effect = EFFECT_DENY,
                      .policy_hash = policy_hash(policy),
                      .reason = subject->flaw.reason,
                      .message = text_copy(arena, subject->flaw.message)};
}
