#include "gateway/ops/subject.h"

#include "gateway/frame/claims.h"
#include "lib/wire/view.h"
#include "policy/ceiling.h"

#include <inttypes.h>

static Result resolve_reference(Subject *subject, Arena *arena, const char *org, const char *run_id) {
    const Op *op = subject->op;
    Artifact *artifact = &subject->reference;
    TRY(artifact_find(subject->gateway->db, arena, org, op->reference, artifact));
    if (!text_equal(artifact->run_id, run_id) || path_in_agent_home(artifact->path)) {
        *artifact = (Artifact){0};
        return artifact_missing(op->reference);
    }
    if (op->content_max > 0 && artifact->blob.size > op->content_max)
        return fail(REASON_TOO_LARGE, "%s has %" PRId64 " bytes, and maxBytes is %" PRId64 ".", op->reference,
                    artifact->blob.size, op->content_max);
    return ok();
}

Result subject_prepare(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                       const Publication *publication, const Op *op, Subject *subject) {
    *subject = (Subject){.gateway = gateway,
                         .op = op,
                         .driver = gateway->driver_for(op->kind),
                         .publication = publication,
                         .external = op_reaches_outside(op)};
    MemoryClaim *claim = claim_new(gateway->budget, arena, org);
    size_t before = arena_size(arena);
    subject->flaw = op->reference ? resolve_reference(subject, arena, org, run_id) : ok();
    if (succeeded(subject->flaw) && subject->driver->prepare)
        subject->flaw = subject->driver->prepare(subject, arena, org, claim);
    if (reason_status(subject->flaw.reason) >= 500 || failure_is_crowding(subject->flaw))
        return subject->flaw;
    /* It is taken already, so waiting would only keep it longer. */
    return claim_admit(claim, arena_size(arena) - before, 0);
}

Result subject_parse_body(Subject *subject, Arena *arena, MemoryClaim *claim) {
    const Json *body =
        subject->op->reference && subject->call ? subject->call->given_body : subject->op->body;
    if (json_type(body) != JSON_STRING)
        return ok();
    Result parsed = json_parse_to_read(claim, arena, body->text, &subject->text_body);
    return failure_is_crowding(parsed) ? parsed : ok();
}

Result subject_hold(Subject *subject, Arena *arena, Bytes description) {
    HeldRequest request;
    TRY(shape_parse(arena, &held_request_shape, description, &request));
    /* Pages leave characters in a query that url_parse() refuses. */
    TRY(url_parse(arena, text_before(arena, request.url, "?#"), &subject->held.url));
    subject->held.method = request.method;
    subject->held.hash = hash_of(description);
    return ok();
}

Result subject_load_held(Subject *subject, Arena *arena, const AttemptKey *key) {
    Db *db = subject->gateway->db;
    HeldBlobs held;
    TRY(artifacts_find_held(db, arena, key->org, key->run_id, key->op_id, NULL, &held));
    if (!hash_present(held.request)) /* its last attempt ended before a worker took it */
        return ok();
    Bytes description;
    TRY(blob_get(db, arena, key->org, held.request, HELD_REQUEST_MAX, &description));
    return subject_hold(subject, arena, description);
}

Decision subject_decide(Arena *arena, const Subject *subject, const Policy *policy, const Facts *facts) {
    const Result *flaw = &subject->flaw;
    if (succeeded(*flaw) || failed(ceiling_check(facts->manifest, facts->mode, subject->op))) {
        Decision decision = policy_decide(arena, policy, facts);
        /* Where the rules forbid a path, whether a file is there stays unsaid. */
        if (decision.effect == EFFECT_DENY || !facts->file_flaw)
            return decision;
        flaw = facts->file_flaw;
    }
    return (Decision){.effect = EFFECT_DENY,
                      .policy_hash = policy_hash(policy),
                      .reason = flaw->reason,
                      .message = text_copy(arena, flaw->message)};
}
