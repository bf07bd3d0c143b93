#include "gateway/ops/subject.h"

#include "policy/ceiling.h"
#include "proxy/call.h"

#include <inttypes.h>

static const char *reference_of(const Op *op) {
    return op->kind == OP_ARTIFACT_WRITE ? op->write.content_ref
           : op->kind == OP_HTTP_REQUEST ? op->http.request_ref
                                         : NULL;
}

static Result resolve_reference(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                                Subject *subject) {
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
        return blob_get(gateway->db, arena, org, artifact->blob.hash, (size_t)gateway->limits.body_max,
                        &subject->referenced_request);
    if (op->write.max_bytes > 0 && artifact->blob.size > op->write.max_bytes)
        return fail(REASON_TOO_LARGE, "%s has %" PRId64 " bytes, and maxBytes is %" PRId64 ".", id,
                    artifact->blob.size, op->write.max_bytes);
    return ok();
}

static Result describe_call(Arena *arena, Subject *subject) {
    const Publication *publication = subject->publication;
    Call call;
    TRY(call_prepare(arena, &publication->manifest, publication->tools, subject->op,
                     subject->referenced_request, &call));
    call_describe(&call, &subject->facts);
    subject->external = call.effect != TOOL_READ;
    subject->audit_keys = call_audit_keys(arena, &call, NULL);
    return ok();
}

Result subject_prepare(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                       const Publication *publication, const Op *op, Subject *subject) {
    *subject = (Subject){op, publication, ok(), .facts = {op, &publication->manifest}, .gateway = gateway};
    if (reference_of(op)) {
        subject->flaw = resolve_reference(gateway, arena, org, run_id, subject);
        if (reason_status(subject->flaw.reason) >= 500)
            return subject->flaw;
    }
    OpHandler handler = op_spec(op->kind)->handler;
    subject->external =
        handler != HANDLER_SHELL || (op->kind == OP_EXEC_ARGV && op->exec.network != NETWORK_OFF);
    if (handler == HANDLER_PROXY && succeeded(subject->flaw))
        subject->flaw = describe_call(arena, subject);
    return ok();
}

Decision subject_decide(Arena *arena, const Subject *subject, const Policy *policy, const Facts *facts) {
    if (succeeded(subject->flaw) || failed(ceiling_check(facts->manifest, facts->mode, subject->op)))
        return policy_decide(arena, policy, facts);
    return (Decision){.effect = EFFECT_DENY,
                      .policy_hash = policy_hash(policy),
                      .reason = subject->flaw.reason,
                      .message = text_copy(arena, subject->flaw.message)};
}
