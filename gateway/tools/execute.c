/* The executor of vendor calls: sends the call that was decided, with its credential, and keeps the reply. A
 * keyed write is sent only under a claim on its key, and a write that took effect is never reported as if it
 * had not. */
#include "gateway/ops/edit.h"
#include "gateway/tools/connections.h"
#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/base/log.h"
#include "proxy/answer.h"
#include "proxy/mcp_result.h"

#define PREVIEW_MAX ((size_t)(2 * KIB))
/* The result's text, its line, and that on its way to the database. */
#define COPIES_OF_INLINE_BODY 3
enum { STORING_PATIENCE_MS = 30000, STORING_PAUSE_MS = 500 };

static void set_preview(Json *result, Bytes content, size_t limit) {
    size_t size = limit / 2 < PREVIEW_MAX ? limit / 2 : PREVIEW_MAX;
    Bytes head = bytes_slice(content, 0, size), tail = bytes_slice(content, content.size - size, size);
    while (tail.size > 0 && (tail.data[0] & 0xc0) == 0x80)
        tail = bytes_slice(tail, 1, tail.size);
    json_set_bool(result, "bodyTruncated", true);
    json_set_int(result, "bodySize", (int64_t)content.size);
    json_set_bytes(result, "bodyHead", bytes_slice(head, 0, utf8_whole_prefix(head)));
    json_set_bytes(result, "bodyTail", tail);
}

static Result write_blob(const ToolWork *work, Bytes content, Blob *blob) {
    AUTO_ARENA Arena *scratch = arena_new();
    BlobWriter *writer = blob_writer_new(work->db, scratch, work->org, (int64_t)content.size);
    TRY(blob_write(writer, content));
    return blob_finish(writer, (Hash){0}, blob);
}

/* A read can be made again, but a write's reply is the only one that there will be. */
static Result write_blob_patiently(const ToolWork *work, Bytes content, Blob *blob) {
    int64_t give_up_at = monotonic_ms() + (work->call.effect == TOOL_READ ? 0 : STORING_PATIENCE_MS);
    for (;;) {
        Result written = write_blob(work, content, blob);
        if (!failure_is_transient(written) || monotonic_ms() >= give_up_at ||
            failed(vendor_pause(&work->vendor, STORING_PAUSE_MS)) || loop_stopping(work->vendor.loop))
            return written;
    }
}

static Result store_body(const ToolWork *work, Bytes content, Outcome *outcome) {
    Blob blob;
    if (content.size <= BLOB_CHUNK_SIZE) {
        blob = (Blob){hash_of(content), (int64_t)content.size};
        PUSH(work->arena, &outcome->contents, content);
    } else {
        TRY(write_blob_patiently(work, content, &blob));
    }
    PUSH(work->arena, &outcome->attachments,
         (Attachment){.kind = ARTIFACT_OUTPUT, .label = "reply", .blob = blob, .result_member = "bodyRef"});
    return ok();
}

typedef struct {
    const ToolWork *work;
    Bytes reply;
    size_t limit;
    Json *answer;
    Hash hash;
} AnswerReading;

static void read_answer(void *context) {
    AnswerReading *reading = context;
    const ToolWork *work = reading->work;
    uint32_t patterns = work->call.tool->redact.patterns;
    reading->answer =
        answer_read(work->arena, reading->reply, work->vendor.scrubber, patterns, reading->limit);
    reading->hash = hash_of(reading->reply);
}

/* A program has had the model's reply whole, so what it says is kept, and its hash. NULL if it is no answer.
 */
static Json *answer_result(const ToolWork *work, VendorReply reply, size_t limit) {
    if (work->call.effect != TOOL_MODEL || !work->vendor.sink || reply.status / 100 != 2)
        return NULL;
    AnswerReading reading = {work, reply.content, limit};
    MemoryClaim *claim = work->vendor.claim;
    claim_set(claim, claim_size(claim) +
                         COPIES_OF_INLINE_BODY * (reply.content.size < limit ? reply.content.size : limit));
    claim_work(claim, reply.content.size, read_answer, &reading);
    if (!reading.answer)
        return NULL;
    reply.content = (Bytes){0};
    Json *result = reply_encode(work->arena, &work->call, &reply);
    json_remove(result, "body");
    json_set(result, "answer", reading.answer);
    json_set_int(result, "bodySize", (int64_t)reading.reply.size);
    json_set_hash(result, "bodyHash", reading.hash);
    return result;
}

typedef struct {
    Arena *arena;
    Bytes clean;
    size_t limit;
    size_t images_max;
    Json *result;
    bool cut;
} McpShowing;

static void show_mcp_result(void *context) {
    McpShowing *showing = context;
    showing->result = mcp_result_present(showing->arena, showing->clean, showing->limit, showing->images_max,
                                         &showing->cut);
}

static Result present_mcp(const ToolWork *work, Bytes clean, size_t limit, Outcome *outcome) {
    if (!clean.data)
        return ok();
    size_t beside = (size_t)work->service->gateway->limits.body_max - limit;
    McpShowing showing = {arena_new(), clean, limit, beside < MCP_IMAGES_MAX ? beside : MCP_IMAGES_MAX};
    size_t most = limit + showing.images_max;
    MemoryClaim *claim = work->vendor.claim;
    arena_adopt(work->arena, showing.arena);
    claim_set(claim, claim_size(claim) + COPIES_OF_INLINE_BODY * (clean.size < most ? clean.size : most));
    claim_work(claim, clean.size, show_mcp_result, &showing);
    outcome->result = showing.result;
    if (json_truth(json_get(showing.result, "isError")))
        json_set_bool(work->details, "isError", true);
    return showing.cut ? store_body(work, clean, outcome) : ok();
}

static Result present_list(const ToolWork *work, Bytes list, size_t limit, Outcome *outcome) {
    if (list.size <= limit)
        return json_parse_shallow(work->arena, list, 1, &outcome->result);
    outcome->result = json_new_object(work->arena);
    set_preview(outcome->result, list, limit);
    return store_body(work, list, outcome);
}

/* A body past the inline limit, or one that is not text, is kept as an artifact. */
static OUT_OF_LINE Result present(const ToolWork *work, const VendorOutcome *called, Outcome *outcome) {
    VendorReply reply = called->reply;
    int64_t asked = work->terms->publication->manifest.max_output_bytes,
            most = work->service->gateway->limits.body_max;
    size_t limit = (size_t)(asked < most ? asked : most);
    if (work->call.tool->mcp && work->call.tool->mcp->list)
        return present_list(work, reply.content, limit, outcome);
    if (work->call.tool->mcp)
        return present_mcp(work, reply.content, limit, outcome);
    outcome->result = answer_result(work, reply, limit);
    if (outcome->result)
        return ok();
    Bytes content = reply.content;
    bool large = content.size > limit;
    MemoryClaim *claim = work->vendor.claim;
    if (large)
        reply.content = (Bytes){0};
    claim_set(claim, claim_size(claim) + COPIES_OF_INLINE_BODY * reply.content.size);
    outcome->result = reply_encode(work->arena, &work->call, &reply);
    if (large)
        set_preview(outcome->result, content, limit);
    return large || reply.form == BODY_BINARY ? store_body(work, content, outcome) : ok();
}

/* A write that happened must not look as if it had not, nor its reply as if it were whole. */
static void note_lost_body(const ToolWork *work, Result stored, bool took_effect, Outcome *outcome) {
    log_failure(stored, "storing a vendor's reply");
    bool explained = stored.reason == REASON_TOO_LARGE || stored.reason == REASON_INVALID_REPLY;
    json_set_bool(work->details, "bodyLost", true);
    json_set_text(outcome->result, "bodyLost",
                  text_format(work->arena, "%s reply could not be stored (%s), so it has no bodyRef.%s%s",
                              took_effect ? "The write took effect, so do not repeat it. Its" : "The",
                              reason_name(stored.reason), explained ? " " : "",
                              explained ? stored.message : ""));
}

static void describe_call(const ToolWork *work, const VendorOutcome *called, Json *details) {
    json_set_int(details, "requests", called->requests);
    json_set(details, "auditKeys",
             called->reply.audit_keys ? called->reply.audit_keys : work->call.audit_keys);
    if (called->reply.status) {
        json_set_int(details, "httpStatus", called->reply.status);
        json_set_int(details, "replyBytes", called->reply_bytes);
    }
}

typedef struct {
    Arena *arena;
    Call *call;
    const char *id;
    Result result;
} Numbering;

static void put_id_in(void *context) {
    Numbering *numbering = context;
    numbering->result = call_set_id(numbering->arena, numbering->call, numbering->id);
}

static OUT_OF_LINE Result set_id(ToolWork *work) {
    if (!work->call.input || !work->call.tool->uses_call_id)
        return ok();
    MemoryClaim *claim = work->vendor.claim;
    Numbering numbering = {arena_new(), &work->call, once_request_id(work)};
    arena_adopt(work->arena, numbering.arena);
    claim_work(claim, work->terms->request.size + work->call.body.size, put_id_in, &numbering);
    claim_set(claim, claim_size(claim) + arena_size(numbering.arena));
    return numbering.result;
}

Result tool_keep_reply(ToolWork *work, Result verdict, VendorOutcome *called, Outcome *outcome) {
    describe_call(work, called, work->details);
    if (called->reply.status / 100 == 2)
        log_failure(connection_note_accepted(work), "noting that a connection works again");
    Result kept = called->reply.status || called->reply.form ? present(work, called, outcome) : ok();
    tool_files_end(work, called, outcome);
    if (called->unkept)
        kept = *called->unkept;
    if (failed(kept) && succeeded(verdict) && !called->took_effect)
        return kept;
    if (failed(kept))
        note_lost_body(work, kept, succeeded(verdict), outcome);
    return verdict;
}

static Result deliver(ToolWork *work, Json *details, Outcome *outcome, VendorOutcome *called) {
    TRY(set_id(work));
    TRY(vault_equip(work));
    if (work->secret.version)
        json_set_int(details, "secretVersion", work->secret.version);
    __attribute__((cleanup(lane_leave))) Lane *lane = NULL;
    TRY(lane_enter(work, &lane));
    if (work->carrier)
        return work->carrier(work, outcome, called);
    Result verdict = work->call.model       ? metered_call(work, called)
                     : work->call.tool->mcp ? mcp_call_in_session(work, called)
                                            : vendor_call(work->arena, &work->call, &work->vendor, called);
    lane_leave(&lane);
    return tool_keep_reply(work, verdict, called, outcome);
}

static OUT_OF_LINE Result deliver_once(ToolWork *work, Json *details, Outcome *outcome) {
    KeyClaim claim;
    VendorOutcome called = {0};
    Replay replay = {0};
    Result verdict = once_claim(work, &claim, &replay);
    outcome->result = replay.result;
    if (outcome->result) {
        json_set(details, "replayOf", json_get(outcome->result, "replayOf"));
        json_set(details, "auditKeys", replay.audit_keys);
        return verdict;
    }
    if (succeeded(verdict))
        verdict = deliver(work, details, outcome, &called);
    else if (verdict.reason != REASON_COMMIT_UNKNOWN)
        return verdict;
    /* A key that stays held must be one that a person can resolve. */
    bool refused = called.reply.status != 0;
    if (!called.took_effect && failed(idempotency_release(work->db, work->org, &claim, refused)))
        return fail(REASON_OUTCOME_UNKNOWN,
                    "The write did not happen, but its idempotency key could not be freed; a person "
                    "must run `capgate ops resolve`.");
    return verdict;
}

static Result carry_out(ToolWork *work, Json *details, Outcome *outcome) {
    const PermitTerms *terms = work->terms;
    Call *call = &work->call;
    if (!terms->call)
        return terms->flaw;
    work->vendor.deadline = monotonic_ms() + call->tool->timeout_ms;
    TRY(vault_choose_account(work));
    TRY(tool_files_begin(work));
    VendorOutcome called = {0};
    return call->idempotency_key ? deliver_once(work, details, outcome)
                                 : deliver(work, details, outcome, &called);
}

static void pass_progress(void *context, const char *line) {
    const ToolWork *work = context;
    permit_output(work->permit, 0, bytes_of(line), (Bytes){0});
}

static void cancel_work(void *cancel) {
    http_cancel(cancel);
}

void tool_work_begin(Gateway *gateway, const PermitTerms *terms, Arena *arena, ToolWork *work) {
    ToolService *service = gateway_state(gateway, &tools_service);
    Json *details = json_new_object(arena);
    *work = (ToolWork){.service = service,
                       .db = gateway->db,
                       .arena = arena,
                       .org = terms->key.org,
                       .terms = terms,
                       .details = details};
    work->vendor =
        (VendorContext){.loop = gateway->loop,
                        .client = service->client,
                        .cancel = &work->cancel,
                        .reply_max = service->gateway->limits.vendor_reply_max,
                        .scrubber = scrubber_new(arena),
                        .claim = terms->claim,
                        .admit = tool_admit,
                        .progress = pass_progress,
                        .token = tool_token,
                        .check_redirect = tool_check_redirect,
                        .allowed_domains = terms->publication->manifest.allowed_domains,
                        .allowed_address_ranges = terms->publication->manifest.allowed_address_ranges,
                        .context = work,
                        .sink = terms->sink};
    const Call *call = terms->call;
    if (!call)
        return;
    work->call = *call;
    json_set_hash(details, "toolHash", call->tool->hash);
    json_set_text(details, "origin", call->url.origin);
    json_set_text(details, "method", call->method);
    json_set_text(details, "mcpServer", call->tool->mcp ? call->tool->mcp->server : NULL);
    json_set_text(details, "effect", tool_effect_names[call->effect]);
}

/* A pasted secret may have expired or been revoked, and only its person can get another. */
static void offer_to_reconnect(const ToolWork *work, Outcome *outcome) {
    if (!work->account || work->call.tool->auth.type == AUTH_OAUTH2_CODE ||
        (outcome->verdict.reason != REASON_VENDOR_AUTH_FAILED &&
         json_int_or(json_get(outcome->result, "status"), 0) != 401))
        return;
    outcome->result = outcome->result ?: json_new_object(work->arena);
    json_set_text(outcome->result, "connectUrl",
                  account_link(work->service->gateway, work->arena, work->org, work->call.tool->auth.secret,
                               work->account));
}

void tool_execute_by(Gateway *gateway, Permit *permit, Arena *arena, ToolCarrier *carrier, Outcome *outcome) {
    ToolWork work;
    tool_work_begin(gateway, permit_terms(permit), arena, &work);
    work.permit = permit;
    work.carrier = carrier;
    outcome->details = work.details;
    permit_on_stop(permit, cancel_work, &work.cancel);
    outcome->verdict = carry_out(&work, work.details, outcome);
    permit_on_stop(permit, NULL, NULL);
    if (work.connect_url && outcome->verdict.reason == REASON_SECRET_UNAVAILABLE) {
        outcome->result = json_new_object(arena);
        json_set_text(outcome->result, "connectUrl", work.connect_url);
    }
    offer_to_reconnect(&work, outcome);
}

void tool_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome) {
    tool_execute_by(gateway, permit, arena, NULL, outcome);
}
