#include "gateway/dispatch/reports.h"

/* An honest envelope is far smaller; a dishonest one must not become a way to store what it likes. */
#define ENVELOPE_KEPT_MAX ((size_t)(128 * KIB))

static Json *report_new(Arena *arena, const Presented *presented) {
    Json *report = json_new_object(arena);
    json_set_text(report, "runId", presented->grant.run_id);
    json_set_text(report, "opId", presented->grant.op_id);
    json_set_int(report, "attempt", presented->grant.attempt);
    json_set_text(report, "worker", presented->worker->name);
    json_set_hash(report, "grantHash", presented->grant_hash);
    return report;
}

static void attach(Arena *arena, ArtifactKind kind, const Json *report, Outcome *outcome) {
    Bytes content = json_pretty(arena, report);
    PUSH(arena, &outcome->contents, content);
    PUSH(arena, &outcome->attachments, (Attachment){kind, .blob = {hash_of(content), (int64_t)content.size}});
}

void denial_report_attach(Arena *arena, const Presented *presented, const Report *report, Outcome *outcome) {
    if (report->violations.count == 0)
        return;
    Json *document = report_new(arena, presented), *violations = json_set_array(document, "violations");
    for (size_t i = 0; i < report->violations.count; i++)
        json_append(violations, shape_encode(arena, &violation_shape, &report->violations.items[i]));
    json_set(document, "evidence", outcome->evidence);
    attach(arena, ARTIFACT_DENIAL_REPORT, document, outcome);
}

void validation_report_attach(Arena *arena, const Presented *presented, Bytes envelope, Outcome *outcome) {
    Json *document = report_new(arena, presented);
    json_set_text(document, "reason", reason_name(outcome->verdict.reason));
    json_set_text(document, "message", outcome->verdict.message);
    json_set_text(document, "evidenceKey", public_key_text(arena, presented->worker->evidence_key));
    json_set_text(document, "envelopeBase64",
                  base64_encode(arena, bytes_slice(envelope, 0, ENVELOPE_KEPT_MAX)));
    json_set_bool(document, "envelopeTruncated", envelope.size > ENVELOPE_KEPT_MAX);
    attach(arena, ARTIFACT_VALIDATION_REPORT, document, outcome);
}
