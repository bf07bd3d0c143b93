#include "gateway/dispatch/outcome.h"

#include "gateway/dispatch/browser.h"
#include "gateway/dispatch/reports.h"
#include "gateway/frame/claims.h"
#include "lib/store/browsers.h"

/* Blobs up to this total commit with the result, and so cost no transaction of their own. */
#define WITH_RESULT_BYTES MIB
#define BATCH_BYTES (4 * MIB)
enum { WITH_RESULT_BLOBS = 32, BATCH_BLOBS = 1024 };

typedef struct {
    Db *db;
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
    AUTO_ARENA Arena *arena = unpacker->batch_arena;
    unpacker->batch_arena = arena_new();
    size_t count = unpacker->batch.count;
    Blob *stored = NEW_ARRAY(arena, Blob, count);
    TRY(blobs_store_small(unpacker->db, unpacker->org, unpacker->batch.items, count, stored));
    unpacker->batch.items = NULL;
    unpacker->batch.count = 0;
    unpacker->batch_bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (!hash_equal(stored[i].hash, unpacker->expected[i]))
            return fail_plainly(REASON_HASH_MISMATCH);
    return ok();
}

static Result store_large(Unpacker *unpacker, Blob blob) {
    AUTO_ARENA Arena *arena = arena_new();
    BlobWriter *writer = blob_writer_new(unpacker->db, arena, unpacker->org, blob.size);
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
    if (blob.size > BROWSER_HELD_MAX)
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

static void describe(Arena *arena, const Driver *driver, const Presented *presented,
                     const CheckedReport *checked, Outcome *outcome) {
    const Report *report = &checked->report;
    outcome->verdict = checked->outcome;
    outcome->result = checked->result;
    outcome->evidence = evidence_json(arena, &report->evidence);
    outcome->resolved_path = presented->grant.resolved_path;
    outcome->changes = checked->outputs.changes;
    outcome->unfinished = checked->outputs.unfinished;
    if (driver->describe)
        driver->describe(arena, &presented->grant, report, outcome);
    if (presented->grant.session)
        browser_describe(arena, &presented->grant, report, outcome);
    for (size_t i = 0; i < report->violations.count; i++) {
        const Violation *violation = &report->violations.items[i];
        if (violation->kind == VIOLATION_PATH)
            PUSH(arena, &outcome->events,
                 (Event){"path.denied", .reason = violation->reason ? reason_from_name(violation->reason)
                                                                    : REASON_PATH_NOT_WRITABLE});
    }
}

typedef struct {
    Arena *arena;
    const Presented *presented;
    PublicKey key; /* a copy, since the roster may change meanwhile */
    const SignedReport *report;
    CheckedReport *checked;
    Result *verdict;
} Checking;

static void check(void *context) {
    const Checking *checking = context;
    const Presented *presented = checking->presented;
    *checking->verdict = report_check(checking->arena, checking->report, checking->key, &presented->grant,
                                      presented->grant_hash, checking->checked);
}

/* A batch and its copy on the way to the database, beside a large file's stream. */
static size_t unpacking_memory(const Request *request) {
    int64_t size = request->http->content_length;
    return 2 * (size_t)(size >= 0 && size < BATCH_BYTES ? size : BATCH_BYTES) +
           blob_stream_memory(request->db, size);
}

Result outcome_from_report(const Request *request, Arena *arena, const Presented *presented,
                           const Parcel *report, ParcelReader *body, Outcome *outcome) {
    Db *db = request->db;
    TRY(claim_for_report_json(request->claim, report->parts[2], report->parts[3]));
    TRY(claim_more_for_report(request->claim, unpacking_memory(request)));
    Json *details = json_new_object(arena);
    json_set_text(details, "worker", presented->worker->name);
    json_set_hash(details, "grantHash", presented->grant_hash);
    *outcome = (Outcome){.details = details};

    const SignedReport signed_report = {report->parts[1], report->parts[2], report->parts[3]};
    CheckedReport checked;
    claim_work(request->claim,
               signed_report.envelope.size + signed_report.result.size + signed_report.outputs.size, check,
               &(Checking){arena, presented, presented->worker->evidence_key, &signed_report, &checked,
                           &outcome->verdict});
    if (failed(outcome->verdict)) {
        validation_report_attach(arena, presented, signed_report.envelope, outcome);
        return ok();
    }

    __attribute__((cleanup(unpacker_cleanup)))
    Unpacker unpacker = {db, presented->grant.org, body, arena, outcome, .batch_arena = arena_new()};
    Result unpacked = unpack_all(&unpacker, &checked.outputs);
    if (unpacked.reason == REASON_HASH_MISMATCH) {
        *outcome = (Outcome){.details = details};
        outcome->verdict =
            fail(REASON_EVIDENCE_INVALID,
                 "The sandbox's evidence did not hold: an output does not match its signed hash");
        validation_report_attach(arena, presented, signed_report.envelope, outcome);
        return ok();
    }
    TRY(unpacked);
    if (presented->grant.session && !checked.report.evidence.session_open)
        TRY(browser_forget_session(db, &presented->grant, false));
    describe(arena, request->gateway->driver_for(presented->grant.op), presented, &checked, outcome);
    denial_report_attach(arena, presented, &checked.report, outcome);
    return ok();
}
