/* What workers bring back, and how it becomes an Outcome.
 *
 * - Nothing of a report is stored or believed before its signature and evidence have been checked, and each
 *   file must have its signed hash. What does not hold is an outcome of evidence_invalid, with no output.
 * - No outcome of a revoked worker's is committed: its own transaction checks that (Outcome.reporter). A
 *   refusal, a browser's report and each blob that is stored ahead of the outcome get a request_recheck().
 * - A report is answered only once its outcome is committed, so a worker that gets no answer still has it for
 *   another gateway. */
#include "gateway/auth/admission.h"
#include "gateway/dispatch/attempt.h"
#include "gateway/frame/claims.h"
#include "gateway/sessions/sessions.h"

#include <string.h>

/* Blobs up to this total commit with the result, and so cost no transaction of their own. */
#define WITH_RESULT_BYTES MIB
#define BATCH_BYTES (4 * MIB)
enum { WITH_RESULT_BLOBS = 32, BATCH_BLOBS = 1024 };
/* An honest envelope is far smaller; a dishonest one must not become a way to store what it likes. */
#define ENVELOPE_KEPT_MAX ((size_t)(128 * KIB))

/* The pack, which follows the report's parcel. */

typedef struct {
    const Request *request;
    const char *org;
    ParcelReader *body;
    Arena *arena;
    Outcome *outcome;
    int64_t with_result;
    Arena *batch_arena;
    LIST(Bytes) batch;
    Hash *expected; /* of each in the batch */
    int64_t batch_bytes;
} Unpacker;

static void unpacker_cleanup(Unpacker *unpacker) {
    arena_free(unpacker->batch_arena);
}

static Result store_batch(Unpacker *unpacker) {
    if (unpacker->batch.count == 0)
        return ok();
    TRY(request_recheck(unpacker->request));
    AUTO_ARENA Arena *arena = unpacker->batch_arena;
    unpacker->batch_arena = arena_new();
    size_t count = unpacker->batch.count;
    Blob *stored = NEW_ARRAY(arena, Blob, count);
    TRY(blobs_store_small(unpacker->request->db, unpacker->org, unpacker->batch.items, count, stored));
    unpacker->batch.items = NULL;
    unpacker->batch.count = 0;
    unpacker->batch_bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (!hash_equal(stored[i].hash, unpacker->expected[i]))
            return fail_plainly(REASON_HASH_MISMATCH);
    return ok();
}

static Result store_large(Unpacker *unpacker, Blob blob) {
    TRY(request_recheck(unpacker->request));
    AUTO_ARENA Arena *arena = arena_new();
    BlobWriter *writer = blob_writer_new(unpacker->request->db, arena, unpacker->org, blob.size);
    for (int64_t left = blob.size; left > 0;) {
        Bytes piece;
        TRY(parcel_read_some(unpacker->body, (size_t)left, &piece));
        TRY(blob_write(writer, piece));
        left -= (int64_t)piece.size;
    }
    return blob_finish(writer, blob.hash, &blob);
}

static Result unpack(Unpacker *unpacker, Blob blob) {
    if (blob.size > (int64_t)BLOB_CHUNK_SIZE)
        return store_large(unpacker, blob);
    bool with_result = unpacker->with_result + blob.size <= WITH_RESULT_BYTES &&
                       unpacker->outcome->contents.count < WITH_RESULT_BLOBS;
    Bytes content;
    TRY(parcel_read_exactly(unpacker->body, with_result ? unpacker->arena : unpacker->batch_arena,
                            (size_t)blob.size, &content));
    if (with_result) {
        unpacker->with_result += blob.size;
        PUSH(unpacker->arena, &unpacker->outcome->contents, content);
        return hash_equal(hash_of(content), blob.hash) ? ok() : fail_plainly(REASON_HASH_MISMATCH);
    }
    if (unpacker->batch.count == 0)
        unpacker->expected = NEW_ARRAY(unpacker->batch_arena, Hash, BATCH_BLOBS);
    unpacker->expected[unpacker->batch.count] = blob.hash;
    PUSH(unpacker->batch_arena, &unpacker->batch, content);
    unpacker->batch_bytes += blob.size;
    return unpacker->batch_bytes < BATCH_BYTES && unpacker->batch.count < BATCH_BLOBS ? ok()
                                                                                      : store_batch(unpacker);
}

static Result unpack_stream(Unpacker *unpacker, const StreamOutput *stream, Attachment attachment) {
    if (!stream)
        return ok();
    attachment.blob = (Blob){stream->content_hash, stream->size};
    PUSH(unpacker->arena, &unpacker->outcome->attachments, attachment);
    return unpack(unpacker, attachment.blob);
}

/* It is needed in memory, to be decided. */
static Result unpack_held(Unpacker *unpacker, Blob blob) {
    Outcome *outcome = unpacker->outcome;
    if (blob.size > HELD_REQUEST_MAX)
        return fail(REASON_TOO_LARGE, "The held request is too large to show.");
    TRY(parcel_read_exactly(unpacker->body, unpacker->arena, (size_t)blob.size, &outcome->held));
    PUSH(unpacker->arena, &outcome->contents, outcome->held);
    return hash_equal(hash_of(outcome->held), blob.hash) ? ok() : fail_plainly(REASON_HASH_MISMATCH);
}

static Result unpack_attached(Unpacker *unpacker, const Attached *file) {
    static const Attachment kinds[ATTACHED_KINDS] = {
        [ATTACHED_SCREENSHOT] = {ARTIFACT_SCREENSHOT, .result_member = "screenshotRef"},
        [ATTACHED_DOWNLOAD] = {ARTIFACT_OUTPUT},
        [ATTACHED_HELD_REQUEST] = {ARTIFACT_TRACE, HELD_REQUEST_LABEL},
        [ATTACHED_TRACE] = {ARTIFACT_TRACE, .result_member = "traceRef"},
    };
    Attachment attachment = kinds[file->kind];
    attachment.label = attachment.label ? attachment.label : file->label;
    attachment.blob = (Blob){file->content_hash, file->size};
    PUSH(unpacker->arena, &unpacker->outcome->attachments, attachment);
    return (file->kind == ATTACHED_HELD_REQUEST ? unpack_held : unpack)(unpacker, attachment.blob);
}

static Result unpack_all(Unpacker *unpacker, const Outputs *outputs) {
    for (size_t i = 0; i < outputs->changes.count; i++) {
        const WorkspaceEntry *change = &outputs->changes.items[i];
        if (workspace_entry_has_content(change))
            TRY(unpack(unpacker, (Blob){change->content_hash, change->size}));
    }
    for (size_t i = 0; i < outputs->unfinished.count; i++) {
        const WorkspaceEntry *file = &outputs->unfinished.items[i];
        TRY(unpack(unpacker, (Blob){file->content_hash, file->size}));
    }
    TRY(unpack_stream(unpacker, outputs->standard_output,
                      (Attachment){ARTIFACT_STDOUT, .result_member = "stdoutRef"}));
    TRY(unpack_stream(unpacker, outputs->standard_error,
                      (Attachment){ARTIFACT_STDERR, .result_member = "stderrRef"}));
    for (size_t i = 0; i < outputs->attachments.count; i++)
        TRY(unpack_attached(unpacker, &outputs->attachments.items[i]));
    return store_batch(unpacker);
}

/* The two artifacts that the gateway writes about an op, for whoever looks into it later. */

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

/* What the sandbox refused while the op went on, and under which confinement. */
static void denial_report_attach(Arena *arena, const Presented *presented, const Report *report,
                                 Outcome *outcome) {
    if (report->violations.count == 0)
        return;
    Json *document = report_new(arena, presented), *violations = json_set_array(document, "violations");
    for (size_t i = 0; i < report->violations.count; i++)
        json_append(violations, shape_encode(arena, &violation_shape, &report->violations.items[i]));
    json_set(document, "evidence", outcome->evidence);
    attach(arena, ARTIFACT_DENIAL_REPORT, document, outcome);
}

/* Why the verdict is evidence_invalid, with the envelope that the worker brought. */
static void validation_report_attach(Arena *arena, const Presented *presented, Outcome *outcome) {
    Bytes envelope = presented->parcel.parts[1];
    Json *document = report_new(arena, presented);
    json_set_text(document, "reason", reason_name(outcome->verdict.reason));
    json_set_text(document, "message", outcome->verdict.message);
    json_set_text(document, "evidenceKey", public_key_text(arena, presented->worker->evidence_key));
    json_set_text(document, "envelopeBase64",
                  base64_encode(arena, bytes_slice(envelope, 0, ENVELOPE_KEPT_MAX)));
    json_set_bool(document, "envelopeTruncated", envelope.size > ENVELOPE_KEPT_MAX);
    attach(arena, ARTIFACT_VALIDATION_REPORT, document, outcome);
}

/* From a report to an outcome. */

typedef struct {
    Arena *arena;
    const Presented *presented;
    PublicKey key; /* a copy, since the roster may change meanwhile */
    CheckedReport checked;
    Result verdict;
} Checking;

static void check(void *context) {
    Checking *checking = context;
    const Presented *presented = checking->presented;
    const Bytes *parts = presented->parcel.parts;
    SignedReport report = {.envelope = parts[1], .result = parts[2], .outputs = parts[3]};
    checking->verdict = report_check(checking->arena, &report, checking->key, &presented->grant,
                                     presented->grant_hash, &checking->checked);
}

static Result describe(const Request *request, Arena *arena, const Presented *presented,
                       const CheckedReport *checked, Outcome *outcome) {
    const Report *report = &checked->report;
    const Grant *grant = &presented->grant;
    outcome->verdict = checked->outcome;
    outcome->result = checked->result;
    outcome->evidence = evidence_json(arena, &report->evidence);
    outcome->resolved_path = grant->resolved_path;
    outcome->changes = checked->outputs.changes;
    outcome->unfinished = checked->outputs.unfinished;
    outcome->session.started = bytes_copy(arena, checked->outputs.started);
    outcome->session.started_from = checked->outputs.started_from;
    const Driver *driver = request->gateway->driver_for(grant->op);
    if (driver->describe)
        driver->describe(arena, grant, report, outcome);
    TRY(session_take_report(request->db, arena, grant, report, outcome));
    for (size_t i = 0; i < report->violations.count; i++) {
        const Violation *violation = &report->violations.items[i];
        Reason reason = violation->reason ? reason_from_name(violation->reason) : REASON_PATH_NOT_WRITABLE;
        if (violation->kind == VIOLATION_PATH)
            PUSH(arena, &outcome->events, (Event){.type = "path.denied", .reason = reason});
    }
    denial_report_attach(arena, presented, report, outcome);
    return ok();
}

/* Fails only if the connection or the database did, or there is no room in the request's claim. */
static Result read_report(const Request *request, Arena *arena, Presented *presented, Outcome *outcome) {
    const Bytes *parts = presented->parcel.parts;
    int64_t size = request->http->content_length;
    TRY(claim_for_report_json(request->claim, parts[2], parts[3]));
    /* A batch and its copy on the way to the database, beside a large file's stream. */
    TRY(claim_more_for_report(request->claim,
                              2 * (size_t)(size >= 0 && size < BATCH_BYTES ? size : BATCH_BYTES) +
                                  blob_stream_memory(request->db, size)));
    Json *details = json_new_object(arena);
    json_set_text(details, "worker", presented->worker->name);
    json_set_hash(details, "grantHash", presented->grant_hash);
    *outcome = (Outcome){.details = details};

    Checking checking = {.arena = arena, .presented = presented, .key = presented->worker->evidence_key};
    claim_work(request->claim, parts[1].size + parts[2].size + parts[3].size, check, &checking);
    if (succeeded(checking.verdict)) {
        __attribute__((cleanup(unpacker_cleanup))) Unpacker unpacker = {.request = request,
                                                                        .org = presented->grant.org,
                                                                        .body = &presented->body,
                                                                        .arena = arena,
                                                                        .outcome = outcome,
                                                                        .batch_arena = arena_new()};
        Result unpacked = unpack_all(&unpacker, &checking.checked.outputs);
        if (unpacked.reason != REASON_HASH_MISMATCH)
            return failed(unpacked) ? unpacked
                                    : describe(request, arena, presented, &checking.checked, outcome);
        checking.verdict =
            fail(REASON_EVIDENCE_INVALID,
                 "The sandbox's evidence did not hold: an output does not match its signed hash");
    }
    *outcome = (Outcome){.verdict = checking.verdict, .details = details};
    validation_report_attach(arena, presented, outcome);
    return ok();
}

static Result read_delivery(Request *request, Presented *presented, WorkerDelivery *delivery) {
    const Bytes *parts = presented->parcel.parts;
    /* It is the org's memory, and not the worker's. */
    request->claim = claim_new(request->gateway->budget, request->arena, presented->grant.org);
    claim_share(request->claim, delivery->arena);
    TRY(claim_more_for_report(request->claim, parts[1].size + parts[2].size + parts[3].size));
    TRY(parcel_read_rest(&presented->body, request->arena, &presented->parcel));
    if (delivery->type == PARCEL_REPORT)
        return read_report(request, delivery->arena, presented, &delivery->outcome);
    if (delivery->type == PARCEL_REFUSED) {
        delivery->outcome.verdict = refusal_named(parts[1].data, parts[2].data);
        return presented->grant.session ? session_unexpect(request->db, &presented->grant) : ok();
    }
    if (delivery->type != PARCEL_NEED_WORKSPACE || parts[1].size != HASH_SIZE)
        return fail(REASON_INVALID_REQUEST, "The body is not a report.");
    memcpy(delivery->workspace_held.bytes, parts[1].data, HASH_SIZE);
    delivery->outcome.verdict = fail(REASON_SANDBOX_UNAVAILABLE, "The worker could not build the workspace.");
    return ok();
}

/* The routes. */

/* The attempt's task died with its gateway, so nobody can sign it a grant for another worker. */
static Result complete_adopted(Request *request, const Presented *presented, WorkerDelivery *delivery) {
    /* The lease runs out and the op is dispatched anew. This also covers a refusal that is sent twice. */
    if (delivery_invites_retry(delivery))
        return ok();
    AttemptKey key = grant_attempt(&presented->grant);
    Permit *permit = NULL;
    TRY(permit_adopt(request->gateway, request->arena, &key, &permit));
    const PermitTerms *terms = permit_terms(permit);
    if (terms->driver->adopt)
        terms->driver->adopt(request->gateway, delivery->arena, terms, &delivery->outcome);
    return permit_complete(permit, &delivery->outcome);
}

static Result being_committed(void) {
    return fail(REASON_UNAVAILABLE, "An earlier report on this grant is being committed.");
}

Result receive_report(Request *request) {
    Presented presented;
    TRY(presented_open(request, &presented));
    TRY(presented_verify(request, &presented));
    const SessionTerms *session = presented.grant.session;
    if (presented.parcel.type != PARCEL_REPORT || (session && session->kind != SESSION_PROCESS))
        TRY(request_recheck(request));
    /* A worker that tires of waiting sends its report again, and copies of a large one would fill the memory.
     */
    bool large = presented.parcel.parts[2].size + presented.parcel.parts[3].size > MIB;
    SandboxAttempt *attempt = attempt_find(request->gateway, presented.grant_hash);
    if (attempt && (attempt->delivery || attempt->unpacking))
        return being_committed();
    if (attempt)
        attempt->unpacking = large;

    Arena *arena = arena_new();
    WorkerDelivery *delivery = NEW(arena, WorkerDelivery);
    *delivery = (WorkerDelivery){.arena = arena, .type = presented.parcel.type, .holders = 1};
    arena_defer(request->arena, delivery_drop, delivery);
    Result read = read_delivery(request, &presented, delivery);
    attempt = attempt_find(request->gateway, presented.grant_hash);
    if (attempt && large)
        attempt->unpacking = false;
    TRY(read);
    delivery->outcome.reporter = &request->caller;
    if (!attempt)
        return complete_adopted(request, &presented, delivery);
    if (attempt->delivery)
        return being_committed();
    delivery->holders++;
    attempt->delivery = delivery;
    signal_wake_all(&attempt->changed);
    while (!delivery->acknowledged && delivery->holders > 1)
        signal_wait(request->gateway->loop, &delivery->settled, FOREVER);
    return delivery->acknowledged ? ok() : fail(REASON_UNAVAILABLE, "The result could not be committed.");
}

Result receive_closing(Request *request) {
    Presented presented;
    Grant *grant = &presented.grant;
    TRY(presented_open(request, &presented));
    /* Its attempt ended long ago. */
    TRY(grant_of_worker(request->gateway, request->arena, presented.worker, presented.parcel.parts[0],
                        grant));
    if (presented.parcel.type != PARCEL_CLOSING || !grant->session)
        return fail(REASON_INVALID_REQUEST, "The body is not a session's closing.");
    TRY(parcel_read_rest(&presented.body, request->arena, &presented.parcel));
    grant->session->closes = true; /* so the evidence must show that nothing remains */
    Outcome outcome;
    TRY(read_report(request, request->arena, &presented, &outcome));
    return session_record_closing(request->gateway, request->arena, grant, &outcome);
}

Result receive_output(Request *request) {
    Presented presented;
    const Bytes *parts = presented.parcel.parts;
    TRY(presented_open(request, &presented));
    TRY(parcel_read_rest(&presented.body, request->arena, &presented.parcel));
    TRY(presented_verify(request, &presented));
    if (presented.parcel.type != PARCEL_OUTPUT || parts[1].size + parts[2].size > 2 * LIVE_OUTPUT_MAX)
        return fail(REASON_INVALID_REQUEST, "The body is not a program's output.");
    int64_t piece = 0;
    if (parts[3].size && !text_to_int(parts[3].data, &piece))
        return fail(REASON_INVALID_REQUEST, "The output's piece has no number.");
    SandboxAttempt *attempt = attempt_find(request->gateway, presented.grant_hash);
    if (attempt)
        attempt->writers++;
    permit_output(presented.permit, piece, parts[1], parts[2]);
    if (attempt && --attempt->writers == 0)
        signal_wake_all(&attempt->changed);
    return ok();
}
