#include "proxy/vendor.h"

#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "proxy/charset.h"

#include <string.h>

#define REDIRECTS_MAX 5
#define FIRST_BACKOFF_MS 100

typedef struct {
    Arena *arena;
    Call call; /* its URL moves with each redirect */
    const VendorContext *vendor;
    VendorOutcome *outcome;
    VendorSecret secret;
    int64_t retries;
    int redirects;
    bool left_origin; /* from then on, no request has the credential */
    bool renewed;
    UsageReader usage;
    bool done;
    int64_t pause_ms; /* before the next request */
} CallState;

Result vendor_pause(const VendorContext *vendor, int64_t ms) {
    if (ms > 0 && !vendor->cancel->cancelled)
        signal_wait(vendor->loop, &vendor->cancel->signal, ms);
    return vendor->cancel->cancelled ? fail(REASON_CANCELLED, "The call was cancelled.") : ok();
}

OUT_OF_LINE Result vendor_take_token(const VendorContext *vendor, VendorSecret *secret) {
    TRY(vendor->token(vendor->context, secret->access_token, &secret->access_token));
    scrubber_add(vendor->scrubber, bytes_of(secret->access_token));
    return ok();
}

HttpCall vendor_request(Arena *arena, const Call *call, const VendorContext *vendor, int64_t timeout_ms) {
    return (HttpCall){.method = call->method,
                      .url = wiped_later(arena, url_text(arena, &call->url)),
                      .headers = call->headers,
                      .body = call->body,
                      .timeout_ms = timeout_ms,
                      .decompress = true,
                      .frugal = true,
                      .reach = tool_reach(call->tool, &call->url),
                      .cancel = vendor->cancel};
}

bool vendor_failure_is_transient(Result result) {
    return result.reason == REASON_CONNECTION_FAILED || result.reason == REASON_CONNECTION_RESET;
}

bool vendor_status_is_transient(int status) {
    return status == 429 || status == 500 || (status >= 502 && status <= 504);
}

int64_t vendor_asked_pause_ms(const Tool *tool, int status, HttpHeaders headers) {
    int64_t asked = retry_after_ms(http_header(headers, "Retry-After"), wall_ms());
    return asked < 0 && status == 429 ? tool->rate_limit.backoff_ms : asked;
}

/* A retry needs time for its answer too, so a pause may take nine tenths of what is left at most. */
int64_t vendor_retry_pause_ms(const VendorContext *vendor, const Tool *tool, int64_t *retries,
                              int64_t asked_ms) {
    uint32_t chance;
    random_fill(&chance, sizeof chance);
    int64_t step = (int64_t)FIRST_BACKOFF_MS << *retries, left = vendor->deadline - monotonic_ms();
    int64_t pause_ms = asked_ms >= 0 ? asked_ms : step + chance % step;
    if (*retries >= tool->retries || pause_ms > left - left / 10)
        return -1;
    ++*retries;
    return pause_ms;
}

static bool plan_retry(CallState *state, int64_t asked_ms) {
    state->pause_ms = vendor_retry_pause_ms(state->vendor, state->call.tool, &state->retries, asked_ms);
    return state->pause_ms >= 0;
}

static size_t reply_max(const CallState *state) {
    return (size_t)tool_reply_max(state->call.tool, state->vendor->reply_max);
}

static OUT_OF_LINE Result open_request(CallState *state, HttpStream **stream) {
    Arena *arena = state->arena;
    const VendorContext *vendor = state->vendor;
    if (vendor->admit && !state->left_origin)
        TRY(vendor->admit(vendor->context));
    Call call = state->call;
    if (!state->left_origin)
        TRY(auth_apply(arena, &state->secret, wall_ms(), vendor->scrubber, &call));
    int64_t left = vendor->deadline - monotonic_ms();
    if (left <= 0)
        return fail_plainly(REASON_TIMEOUT);
    HttpCall request = vendor_request(arena, &call, vendor, left);
    request.reply_max = reply_max(state);
    request.fresh_connection = call.effect != TOOL_READ;
    request.private_ranges = call.address_ranges;
    transfer_prepare(arena, &call, vendor->files, &request);
    state->outcome->requests++;
    return http_open(vendor->client, arena, &request, stream);
}

static Result check_other_origin(const CallState *state, const Url *next) {
    const Call *call = &state->call;
    const VendorContext *vendor = state->vendor;
    Bytes whole = bytes_of(url_text(state->arena, next));
    if (!bytes_equal(scrub_text(state->arena, vendor->scrubber, whole), whole))
        return fail(REASON_REDIRECT_REFUSED, "another origin, at a URL that holds the credential.");
    if (call->body.size > 0 || call->parts.count > 0)
        return fail(REASON_REDIRECT_REFUSED, "%s, which would be sent the request's body.", next->authority);
    if (!next->secure && (call->url.secure || !call->tool->allow_private_address))
        return fail(REASON_REDIRECT_REFUSED, "%s, over plain HTTP.", next->authority);
    if (!domains_allow(call->tool->redirect_domains, next->host, next->port) &&
        !domains_allow(vendor->allowed_domains, next->host, next->port))
        return fail(REASON_REDIRECT_REFUSED,
                    "%s, which is in neither the tool's redirectDomains nor the manifest's allowedDomains.",
                    next->authority);
    return vendor->check_redirect ? vendor->check_redirect(vendor->context, next) : ok();
}

/* Messages name the target's host at most: the rest of a signed URL is a credential. */
static Result follow_redirect(CallState *state, int status, const char *location) {
    Arena *arena = state->arena;
    Call *call = &state->call;
    const char *from = call->url.authority;
    Url next;
    if (failed(url_resolve(arena, &call->url, location, &next)))
        return fail(REASON_REDIRECT_REFUSED, "%s answered %d without a usable URL.", from, status);
    if (++state->redirects > REDIRECTS_MAX)
        return fail(REASON_REDIRECT_REFUSED, "%s redirected more than %d times.", from, REDIRECTS_MAX);
    if (status < 307 && !text_equal(call->method, "HEAD")) {
        call->method = "GET";
        call->body = (Bytes){0};
        call->parts.count = 0;
    }
    if (!text_equal(next.origin, call->url.origin)) {
        Result allowed = check_other_origin(state, &next);
        if (allowed.reason == REASON_REDIRECT_REFUSED)
            return fail(allowed.reason, "%s answered %d with a redirect to %s", from, status,
                        allowed.message);
        TRY(allowed);
        /* The definition's other headers were written for the vendor alone. */
        HttpHeaders plain = {0};
        for (size_t i = 0; i < call->headers.count; i++)
            if (texts_contain_any_case(TEXTS("Accept", "User-Agent"), call->headers.items[i].name))
                PUSH(arena, &plain, call->headers.items[i]);
        call->headers = plain;
        if (domains_allow(state->vendor->allowed_domains, next.host, next.port))
            call->address_ranges = state->vendor->allowed_address_ranges;
        else
            call->address_ranges = (Texts){0};
        state->left_origin = true;
    }
    call->url = next;
    return ok();
}

/* Sets state->done unless this reply calls for another request. */
static OUT_OF_LINE Result judge_head(CallState *state, const HttpReply *head) {
    const Call *call = &state->call;
    int status = head->status;
    bool reading = call->effect == TOOL_READ;
    int64_t asked = vendor_asked_pause_ms(call->tool, status, head->headers);
    bool transient = vendor_status_is_transient(status);
    state->outcome->reply.retry_after_ms = transient ? asked : 0;
    /* Policy has decided on an http_request's very path, so its caller must ask for the next one. */
    const char *location = http_header(head->headers, "Location");
    if (reading && call->input && location &&
        ((status >= 301 && status <= 303) || status == 307 || status == 308))
        return follow_redirect(state, status, location);
    if (status == 401 && tool_uses_tokens(call->tool) && !state->renewed && !state->left_origin) {
        state->renewed = true;
        const char *refused = state->secret.access_token;
        /* A write is not sent again, but the next one finds a good token. */
        Result taken = vendor_take_token(state->vendor, &state->secret);
        if (taken.reason == REASON_SECRET_UNAVAILABLE)
            return taken;
        if (succeeded(taken) && reading && !text_equal(refused, state->secret.access_token))
            return ok();
    } else if ((status == 401 || status == 403) && state->vendor->challenged && !state->left_origin) {
        TRY(state->vendor->challenged(state->vendor->context, status, head->headers));
    }
    state->done = !(reading && transient && plan_retry(state, asked));
    return ok();
}

/* Room for a text whose every few bytes are masked. */
#define MASKED_GROWTH 4
#define MARK_SIZE 2

/* A reply's body as it is taken in. Each step waits for its memory, until the call's deadline. */
typedef struct {
    const VendorContext *vendor;
    Buffer bytes;       /* as the vendor sent them */
    size_t beside;      /* what the claim holds apart from those */
    UsageReader *usage; /* NULL unless a model sends it */
    bool whole;
} Body;

static void body_free(Body *body) {
    buffer_free(&body->bytes);
    claim_set(body->vendor->claim, body->beside);
}

static Result make_room(const Body *body, size_t more) {
    const VendorContext *vendor = body->vendor;
    return claim_await(vendor->claim, body->beside + body->bytes.size + more, vendor->deadline,
                       &vendor->cancel->signal, &vendor->cancel->cancelled);
}

static void read_usage(void *context) {
    const Body *body = context;
    usage_read(body->usage, buffer_bytes(&body->bytes), body->whole);
}

static Result read_piece(Body *body, HttpStream *stream, size_t more, Bytes *piece) {
    TRY(http_read(stream, piece));
    TRY(make_room(body, piece->size + more));
    buffer_append(&body->bytes, *piece);
    body->whole = piece->size == 0;
    if (body->usage)
        claim_work(body->vendor->claim, usage_read_cost(body->usage, buffer_bytes(&body->bytes), body->whole),
                   read_usage, body);
    return ok();
}

static Result body_read(Body *body, HttpStream *stream) {
    for (Bytes piece = {.size = 1}; piece.size > 0;)
        TRY(read_piece(body, stream, 0, &piece));
    return ok();
}

typedef struct {
    Arena *arena;
    uint32_t patterns;
    Bytes text;
} Masking;

static void mask(void *context) {
    Masking *masking = context;
    masking->text = redact_text(masking->arena, masking->patterns, masking->text);
}

/* Patterns do not span lines, so with any of them only whole lines go on. */
static Result pass_on(const VendorContext *vendor, uint32_t patterns, Buffer *scrubbed, size_t searched,
                      bool last) {
    Bytes ready = buffer_bytes(scrubbed);
    if (patterns && !last) {
        const char *end = memrchr(ready.data + searched, '\n', ready.size - searched);
        ready.size = end ? (size_t)(end + 1 - ready.data) : 0;
    }
    if (ready.size == 0)
        return ok();
    AUTO_ARENA Arena *scratch = arena_new();
    Masking masking = {scratch, patterns, ready};
    if (patterns)
        claim_work(vendor->claim, ready.size, mask, &masking);
    TRY(vendor->sink->write(vendor->sink->context, masking.text));
    buffer_consume(scrubbed, ready.size);
    return ok();
}

/* Reads the first bytes. Patterns find nothing in UTF-16, so a text with its mark cannot be streamed. */
static Result body_check_mark(Body *body, HttpStream *stream, const char *content_type, bool *streaming) {
    for (Bytes piece = {.size = 1}; piece.size > 0 && body->bytes.size < MARK_SIZE;)
        TRY(read_piece(body, stream, 0, &piece));
    AUTO_ARENA Arena *scratch = arena_new();
    *streaming =
        !charset_declared(scratch, content_type, bytes_slice(buffer_bytes(&body->bytes), 0, MARK_SIZE));
    return ok();
}

/* As body_read(), and passes the reply to the sink as it arrives, cleaned. */
static Result body_stream(Body *body, HttpStream *stream, const Call *call, const VendorReply *head) {
    const VendorContext *vendor = body->vendor;
    TRY(vendor->sink->begin(vendor->sink->context, head->status, head->headers));
    AUTO_BUFFER Buffer scrubbed = buffer_new(BUFFER_ROOMY);
    size_t settled = 0;
    bool at_hand = body->bytes.size > 0;
    for (Bytes piece = {.size = 1}; piece.size > 0; at_hand = false) {
        size_t searched = scrubbed.size;
        if (!at_hand)
            TRY(read_piece(body, stream, searched * MASKED_GROWTH, &piece));
        settled += scrub_some(vendor->scrubber, bytes_slice(buffer_bytes(&body->bytes), settled, SIZE_MAX),
                              piece.size == 0, &scrubbed);
        TRY(pass_on(vendor, call->tool->redact.patterns, &scrubbed, searched, piece.size == 0));
    }
    return ok();
}

typedef struct {
    Arena *arena;
    const Call *call;
    const Body *body;
    const char *content_type;
    size_t room;
    VendorReply reply;
    Result verdict;
} Cleaning;

static void clean(void *context) {
    Cleaning *job = context;
    job->verdict = reply_read_body(job->arena, job->call, job->body->vendor->scrubber, job->content_type,
                                   buffer_bytes(&job->body->bytes), job->room, &job->reply);
}

/* Few replies grow as they are cleaned, so the room starts small, and one that does is cleaned again. */
static Result body_clean(Body *body, Arena *arena, const Call *call, const char *content_type,
                         VendorReply *reply) {
    MemoryClaim *claim = body->vendor->claim;
    size_t size = body->bytes.size, held = body->beside + size;
    size_t most = held < claim_max(claim) ? claim_max(claim) - held : 0;
    for (size_t wanted = size + size / 4 + 16 * KIB;; wanted *= MASKED_GROWTH) {
        size_t room = wanted < most ? wanted : most;
        TRY(make_room(body, room));
        Cleaning job = {arena_new(), call, body, content_type, room, *reply};
        claim_work(claim, size + call->body.size, clean, &job);
        if (job.verdict.reason != REASON_TOO_LARGE) {
            *reply = job.reply;
            if (reply->content.data && reply->content.data == body->bytes.data)
                buffer_take(&body->bytes, job.arena);
            body->beside += arena_size(job.arena);
            arena_adopt(arena, job.arena);
            return job.verdict;
        }
        arena_free(job.arena);
        if (room == most)
            return fail(REASON_TOO_LARGE,
                        "Cleaning the reply from %s takes more than the %zu MiB that the gateway's "
                        "--memory-budget allows one call.",
                        call->url.authority, (size_t)(claim_max(claim) / MIB));
    }
}

static OUT_OF_LINE Result take_body(CallState *state, HttpStream *stream, const char *content_type) {
    const VendorContext *vendor = state->vendor;
    const ReplySink *sink = state->call.input ? NULL : vendor->sink;
    VendorReply *reply = &state->outcome->reply;
    bool streaming = sink && reply_can_stream(state->call.tool, content_type);
    __attribute__((cleanup(body_free))) Body body = {.vendor = vendor,
                                                     .bytes = buffer_new(BUFFER_ROOMY),
                                                     .beside = claim_size(vendor->claim),
                                                     .usage = state->call.model ? &state->usage : NULL};
    if (streaming && state->call.tool->redact.patterns)
        TRY(body_check_mark(&body, stream, content_type, &streaming));
    Result result = streaming ? body_stream(&body, stream, &state->call, reply) : body_read(&body, stream);
    if (!streaming && state->call.effect == TOOL_READ && vendor_failure_is_transient(result) &&
        plan_retry(state, -1)) {
        state->done = false;
        return ok();
    }
    TRY(result);
    state->outcome->reply_bytes = (int64_t)body.bytes.size;
    TRY(body_clean(&body, state->arena, &state->call, content_type, reply));
    if (!sink || streaming)
        return ok();
    TRY(sink->begin(sink->context, reply->status, reply->headers));
    return reply->content.size > 0 ? sink->write(sink->context, reply->content) : ok();
}

/* A write has happened whether or not its file can be kept. */
static OUT_OF_LINE Result take_file(CallState *state, HttpStream *stream, HttpHeaders headers) {
    VendorOutcome *outcome = state->outcome;
    bool reading = state->call.effect == TOOL_READ;
    Result unkept,
        result = transfer_receive(state->arena, &state->call, state->vendor->files, state->vendor->scrubber,
                                  stream, headers, &outcome->reply, &unkept);
    outcome->reply_bytes = outcome->reply.file.size + (int64_t)outcome->reply.content.size;
    state->done = !(reading && vendor_failure_is_transient(result) && plan_retry(state, -1));
    if (!state->done || failed(result))
        return state->done ? result : ok();
    if (!reading && failed(unkept))
        outcome->unkept = memcpy(NEW(state->arena, Result), &unkept, sizeof unkept);
    return reading ? unkept : ok();
}

static Result request_once(CallState *state) {
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    TRY(open_request(state, &stream));
    state->outcome->reply = (VendorReply){0};
    HttpReply head = {0};
    Result result = transfer_send(&state->call, state->vendor->files, stream, &head);
    state->outcome->sent |= head.sent;
    bool repeatable = state->call.effect == TOOL_READ || !state->outcome->sent;
    if (vendor_failure_is_transient(result) && repeatable && plan_retry(state, -1))
        return ok();
    TRY(result);
    reply_read_head(state->arena, &state->call, state->vendor->scrubber, head.status, head.headers,
                    &state->outcome->reply);
    TRY(judge_head(state, &head));
    if (transfer_is_file(&state->call, head.status))
        return take_file(state, stream, head.headers);
    http_limit_reply(stream, reply_max(state));
    return state->done ? take_body(state, stream, http_header(head.headers, "Content-Type")) : ok();
}

static Result request_until_done(CallState *state) {
    if (tool_uses_tokens(state->call.tool))
        TRY(vendor_take_token(state->vendor, &state->secret));
    while (!state->done) {
        TRY(vendor_pause(state->vendor, state->pause_ms));
        state->pause_ms = 0;
        TRY(request_once(state));
    }
    return ok();
}

/* A 5xx says nothing of whether a write happened: a proxy in between may have lost the real answer. */
static Result settle_write(const CallState *state, Result result) {
    const VendorReply *reply = &state->outcome->reply;
    if (!state->outcome->sent || reply->status / 100 == 4 || (reply->fault && reply->status < 500))
        return result;
    state->outcome->took_effect = true;
    if (succeeded(result) && reply->status >= 500 && state->call.idempotency_key)
        result = fail(REASON_VENDOR_ERROR, "%s answered %d.", state->call.url.authority, reply->status);
    return succeeded(result) ? result : vendor_outcome_unknown(result);
}

Result vendor_outcome_unknown(Result cause) {
    return fail(
        REASON_OUTCOME_UNKNOWN,
        "The write was sent and may have taken effect, so do not repeat it; a person must check. (%s: %s)",
        reason_name(cause.reason), cause.message);
}

Result vendor_explain(const Call *call, const VendorSecret *secret, Result result) {
    if (result.reason == REASON_TIMEOUT)
        result = fail(REASON_VENDOR_TIMEOUT, "%s did not answer within %lld ms.",
                      secret->access_token || !tool_uses_tokens(call->tool) ? call->url.authority
                                                                            : "The token endpoint",
                      (long long)call->tool->timeout_ms);
    if (result.reason == REASON_ADDRESS_NOT_ALLOWED && call->tool->name && !call->tool->allow_private_address)
        result =
            fail(result.reason, "%s A private address needs allowPrivateAddress in the tool's definition.",
                 result.message);
    return result;
}

Result vendor_call(Arena *arena, const Call *call, const VendorContext *vendor, VendorOutcome *outcome) {
    *outcome = (VendorOutcome){0};
    if (call->effect == TOOL_MODEL && !call->model)
        return fail(REASON_INTERNAL, "The call was not held to its model profile.");
    CallState state = {
        .arena = arena, .call = *call, .vendor = vendor, .outcome = outcome, .secret = vendor->secret};
    if (call->files.count > 0)
        state.call.file_hash = vendor->files->contents[0].hash;
    state.call.headers = (HttpHeaders){0};
    for (size_t i = 0; i < call->headers.count; i++)
        PUSH(arena, &state.call.headers, call->headers.items[i]);
    if (!http_header(call->headers, "User-Agent"))
        PUSH(arena, &state.call.headers, (HttpHeader){"User-Agent", tool_user_agent(arena, call->tool)});
    Result result = request_until_done(&state);
    outcome->usage = state.usage.usage;
    result = vendor_explain(&state.call, &state.secret, result);
    return call->effect == TOOL_READ || call->effect == TOOL_MODEL ? result : settle_write(&state, result);
}
