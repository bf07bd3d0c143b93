#include "base/clock.h"
#include "base/frames.h"
#include "gateway/tools/tools.h"
#include "proxy/body.h"

#define PREVIEW_MAX ((size_t)(2 * KIB))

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

static Result store_body(const ToolWork *work, Bytes content, Outcome *outcome) {
    Blob blob;
    if (content.size <= BLOB_CHUNK_SIZE) {
        blob = (Blob){hash_of(content), (int64_t)content.size};
        PUSH(work->arena, &outcome->contents, content);
    } else {
        BlobWriter *writer = blob_writer_new(work->db, work->arena, work->org, (int64_t)content.size);
        TRY(blob_write(writer, content));
        TRY(blob_finish(writer, (Hash){0}, &blob));
    }
    PUSH(work->arena, &outcome->attachments,
         (Attachment){.kind = ARTIFACT_OUTPUT, .label = "reply", .blob = blob, .result_member = "bodyRef"});
    return ok();
}

/* A body past the inline limit, or one that is not text, is kept as an artifact. */
static OUT_OF_LINE Result present(const ToolWork *work, const Delivery *delivery, Outcome *outcome) {
    VendorReply reply = delivery->reply;
    size_t limit = (size_t)manifest_output_limit(&work->terms->publication->manifest, work->terms->op);
    BodyContent content = body_content(work->arena, &work->courier, &reply, (size_t)delivery->reply_bytes);
    bool large = content.bytes.size > limit;
    if (large) {
        reply.body = NULL;
        reply.text = (Bytes){0};
    }
    outcome->result = reply_encode(work->arena, &work->call, &reply);
    if (large)
        set_preview(outcome->result, content.bytes, limit);
    return large || !content.is_text ? store_body(work, content.bytes, outcome) : ok();
}

static void describe_delivery(const ToolWork *work, const Delivery *delivery, Json *details) {
    json_set_int(details, "requests", delivery->requests);
    json_set(details, "auditKeys", call_audit_keys(work->arena, &work->call, delivery->reply.body));
    if (delivery->reply.status) {
        json_set_int(details, "httpStatus", delivery->reply.status);
        json_set_int(details, "replyBytes", delivery->reply_bytes);
    }
}

static Result deliver(ToolWork *work, Json *details, Outcome *outcome, Delivery *delivery) {
    if (work->call.input)
        TRY(call_set_id(work->arena, &work->call, once_request_id(work)));
    TRY(vault_equip(work));
    if (work->secret.version)
        json_set_int(details, "secretVersion", work->secret.version);
    __attribute__((cleanup(lane_leave))) Lane *lane = NULL;
    TRY(lane_enter(work, &lane));
    Result verdict = vendor_call(work->arena, &work->call, &work->courier, delivery);
    lane_leave(&lane);
    describe_delivery(work, delivery, details);
    Result kept = delivery->reply.status ? present(work, delivery, outcome) : ok();
    /* A write that happened must not look as if it had not. */
    return succeeded(verdict) && !delivery->took_effect ? kept : verdict;
}

static OUT_OF_LINE Result deliver_once(ToolWork *work, Json *details, Outcome *outcome) {
    KeyClaim claim;
    Delivery delivery = {0};
    Result verdict = once_claim(work, &claim, &outcome->result);
    if (outcome->result) {
        json_set(details, "replayOf", json_get(outcome->result, "replayOf"));
        json_set(details, "auditKeys",
                 call_audit_keys(work->arena, &work->call, json_get(outcome->result, "body")));
        return verdict;
    }
    if (succeeded(verdict))
        verdict = deliver(work, details, outcome, &delivery);
    else if (verdict.reason != REASON_COMMIT_UNKNOWN)
        return verdict;
    /* A key that stays held must be one that a person can resolve. */
    bool refused = delivery.reply.status != 0;
    if (!delivery.took_effect && failed(idempotency_release(work->db, work->org, &claim, refused)))
        return fail(REASON_OUTCOME_UNKNOWN,
                    "The write did not happen, but its idempotency key could not be freed; a person "
                    "must run `capgate ops resolve`.");
    return verdict;
}

static Result carry_out(ToolWork *work, Json *details, Outcome *outcome) {
    const PermitTerms *terms = work->terms;
    Call *call = &work->call;
    TRY(call_prepare(work->arena, &terms->publication->manifest, terms->publication->tools, terms->op,
                     terms->referenced_request, call));
    work->courier.deadline = monotonic_ms() + call->tool->timeout_ms;
    json_set_hash(details, "toolHash", call->tool->hash);
    json_set_text(details, "origin", call->url.origin);
    json_set_text(details, "method", call->method);
    json_set_text(details, "effect", tool_effect_names[call->effect]);
    Delivery delivery;
    return call->idempotency_key ? deliver_once(work, details, outcome)
                                 : deliver(work, details, outcome, &delivery);
}

static void cancel_work(void *cancel) {
    http_cancel(cancel);
}

void tool_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome) {
    ToolService *service = gateway_state(gateway, &tools_service);
    const PermitTerms *terms = permit_terms(permit);
    ToolWork work = {
        .service = service, .db = gateway->db, .arena = arena, .org = terms->key.org, .terms = terms};
    work.courier = (Courier){.loop = gateway->loop,
                             .client = service->client,
                             .cancel = &work.cancel,
                             .reply_max = service->gateway->limits.vendor_reply_max,
                             .scrubber = scrubber_new(arena),
                             .admit = tool_admit,
                             .token = tool_token,
                             .check_redirect = tool_check_redirect,
                             .allowed_domains = terms->publication->manifest.allowed_domains,
                             .allowed_address_ranges = terms->publication->manifest.allowed_address_ranges,
                             .context = &work,
                             .sink = terms->sink};
    Json *details = json_new_object(arena);
    outcome->details = work.details = details;
    permit_on_stop(permit, cancel_work, &work.cancel);
    outcome->verdict = carry_out(&work, details, outcome);
    permit_on_stop(permit, NULL, NULL);
}
