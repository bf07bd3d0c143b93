#include "proxy/vendor.h"

#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "proxy/body.h"

#define REDIRECTS_MAX 5
#define FIRST_BACKOFF_MS 100

typedef struct {
    Arena *arena;
    Call call; /* its URL moves with each redirect */
    const Courier *courier;
    Delivery *delivery;
    VendorSecret secret;
    int64_t retries;
    int redirects;
    bool left_origin; /* from then on, no request has the credential */
    bool renewed;
    bool sent;
    bool done;
    int64_t pause_ms; /* before the next request */
} Journey;

Result courier_pause(const Courier *courier, int64_t ms) {
    if (ms > 0 && !courier->cancel->cancelled)
        signal_wait(courier->loop, &courier->cancel->signal, ms);
    return courier->cancel->cancelled ? fail(REASON_CANCELLED, "The call was cancelled.") : ok();
}

static bool uses_tokens(const Tool *tool) {
    return tool->auth.type == AUTH_OAUTH2_CLIENT || tool->auth.type == AUTH_OAUTH2_REFRESH;
}

static OUT_OF_LINE Result take_token(Journey *journey) {
    const Courier *courier = journey->courier;
    TRY(courier->token(courier->context, journey->secret.access_token, &journey->secret.access_token));
    scrubber_add(courier->scrubber, bytes_of(journey->secret.access_token));
    return ok();
}

static int64_t backoff_ms(const Journey *journey) {
    uint32_t chance;
    random_fill(&chance, sizeof chance);
    int64_t step = (int64_t)FIRST_BACKOFF_MS << journey->retries;
    return step + chance % step;
}

/* A retry needs time for its answer too, so a pause may take nine tenths of what is left at most. */
static bool plan_retry(Journey *journey, int64_t pause_ms) {
    int64_t left = journey->courier->deadline - monotonic_ms();
    if (journey->retries >= journey->call.tool->retries || pause_ms > left - left / 10)
        return false;
    journey->retries++;
    journey->pause_ms = pause_ms;
    return true;
}

static OUT_OF_LINE Result open_request(Journey *journey, HttpStream **stream) {
    Arena *arena = journey->arena;
    const Courier *courier = journey->courier;
    const Tool *tool = journey->call.tool;
    if (courier->admit && !journey->left_origin)
        TRY(courier->admit(courier->context));
    Call call = journey->call;
    if (!journey->left_origin)
        TRY(auth_apply(arena, &journey->secret, wall_ms(), courier->scrubber, &call));
    int64_t left = courier->deadline - monotonic_ms();
    if (left <= 0)
        return fail_plainly(REASON_TIMEOUT);
    int64_t own_max = tool->reply.max_bytes;
    HttpCall request = {.method = call.method,
                        .url = wiped_later(arena, url_text(arena, &call.url)),
                        .headers = call.headers,
                        .body = call.body,
                        .timeout_ms = left,
                        .reply_max =
                            (size_t)(own_max && own_max < courier->reply_max ? own_max : courier->reply_max),
                        .fresh_connection = call.effect != TOOL_READ,
                        .decompress = true,
                        .frugal = true,
                        .reach = tool_reach(tool, &call.url),
                        .private_ranges = call.address_ranges,
                        .cancel = courier->cancel};
    journey->delivery->requests++;
    return http_open(courier->client, arena, &request, stream);
}

static Result check_other_origin(const Journey *journey, const Url *next) {
    const Call *call = &journey->call;
    const Courier *courier = journey->courier;
    Bytes whole = bytes_of(url_text(journey->arena, next));
    if (!bytes_equal(scrub_text(journey->arena, courier->scrubber, whole), whole))
        return fail(REASON_REDIRECT_REFUSED, "another origin, at a URL that holds the credential.");
    if (call->body.size > 0)
        return fail(REASON_REDIRECT_REFUSED, "%s, which would be sent the request's body.", next->authority);
    if (!next->secure && (call->url.secure || !call->tool->allow_private_address))
        return fail(REASON_REDIRECT_REFUSED, "%s, over plain HTTP.", next->authority);
    if (!domains_allow(call->tool->redirect_domains, next->host, next->port) &&
        !domains_allow(courier->allowed_domains, next->host, next->port))
        return fail(REASON_REDIRECT_REFUSED,
                    "%s, which is in neither the tool's redirectDomains nor the manifest's allowedDomains.",
                    next->authority);
    return courier->check_redirect ? courier->check_redirect(courier->context, next) : ok();
}

/* Messages name the target's host at most: the rest of a signed URL is a credential. */
static Result follow_redirect(Journey *journey, int status, const char *location) {
    Arena *arena = journey->arena;
    Call *call = &journey->call;
    const char *from = call->url.authority;
    Url next;
    if (failed(url_resolve(arena, &call->url, location, &next)))
        return fail(REASON_REDIRECT_REFUSED, "%s answered %d without a usable URL.", from, status);
    if (++journey->redirects > REDIRECTS_MAX)
        return fail(REASON_REDIRECT_REFUSED, "%s redirected more than %d times.", from, REDIRECTS_MAX);
    if (status < 307 && !text_equal(call->method, "HEAD")) {
        call->method = "GET";
        call->body = (Bytes){0};
    }
    if (!text_equal(next.origin, call->url.origin)) {
        Result allowed = check_other_origin(journey, &next);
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
        if (domains_allow(journey->courier->allowed_domains, next.host, next.port))
            call->address_ranges = journey->courier->allowed_address_ranges;
        else
            call->address_ranges = (Texts){0};
        journey->left_origin = true;
    }
    call->url = next;
    return ok();
}

/* Sets journey->done unless this reply calls for another request. */
static OUT_OF_LINE Result judge_head(Journey *journey, const HttpReply *head) {
    const Call *call = &journey->call;
    int status = head->status;
    bool reading = call->effect == TOOL_READ;
    int64_t asked = retry_after_ms(http_header(head->headers, "Retry-After"), wall_ms());
    if (asked < 0 && status == 429)
        asked = call->tool->rate_limit.backoff_ms;
    bool passing = status == 429 || status == 500 || (status >= 502 && status <= 504);
    journey->delivery->reply.retry_after_ms = passing ? asked : 0;
    /* Policy has decided on an http_request's very path, so its caller must ask for the next one. */
    const char *location = http_header(head->headers, "Location");
    if (reading && call->input && location &&
        ((status >= 301 && status <= 303) || status == 307 || status == 308))
        return follow_redirect(journey, status, location);
    if (status == 401 && uses_tokens(call->tool) && !journey->renewed && !journey->left_origin) {
        journey->renewed = true;
        const char *refused = journey->secret.access_token;
        /* A write is not sent again, but the next one finds a good token. */
        if (succeeded(take_token(journey)) && reading && !text_equal(refused, journey->secret.access_token))
            return ok();
    }
    journey->done = !(reading && passing && plan_retry(journey, asked >= 0 ? asked : backoff_ms(journey)));
    return ok();
}

static bool is_passing_fault(Result result) {
    return result.reason == REASON_CONNECTION_FAILED || result.reason == REASON_CONNECTION_RESET;
}

static OUT_OF_LINE Result take_body(Journey *journey, HttpStream *stream, const char *content_type) {
    const Courier *courier = journey->courier;
    const ReplySink *sink = journey->call.input ? NULL : courier->sink;
    VendorReply *reply = &journey->delivery->reply;
    bool streaming = sink && reply_can_stream(journey->call.tool, content_type);
    AUTO_BODY Body body = body_new(courier);
    if (streaming && journey->call.tool->redact.patterns)
        TRY(body_check_mark(&body, stream, content_type, &streaming));
    Result result = streaming ? body_stream(&body, stream, &journey->call, reply) : body_read(&body, stream);
    if (!streaming && journey->call.effect == TOOL_READ && is_passing_fault(result) &&
        plan_retry(journey, backoff_ms(journey))) {
        journey->done = false;
        return ok();
    }
    TRY(result);
    journey->delivery->reply_bytes = (int64_t)body.bytes.size;
    TRY(body_clean(&body, journey->arena, &journey->call, content_type, reply));
    if (!sink || streaming)
        return ok();
    TRY(sink->begin(sink->context, reply->status, reply->headers));
    return reply->content.size > 0 ? sink->write(sink->context, reply->content) : ok();
}

static Result request_once(Journey *journey) {
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    TRY(open_request(journey, &stream));
    journey->delivery->reply = (VendorReply){0};
    HttpReply head = {0};
    Result result = http_await_reply(stream, &head);
    journey->sent |= head.sent;
    bool repeatable = journey->call.effect == TOOL_READ || !journey->sent;
    if (is_passing_fault(result) && repeatable && plan_retry(journey, backoff_ms(journey)))
        return ok();
    TRY(result);
    reply_read_head(journey->arena, &journey->call, journey->courier->scrubber, head.status, head.headers,
                    &journey->delivery->reply);
    TRY(judge_head(journey, &head));
    return journey->done ? take_body(journey, stream, http_header(head.headers, "Content-Type")) : ok();
}

static Result travel(Journey *journey) {
    if (uses_tokens(journey->call.tool))
        TRY(take_token(journey));
    while (!journey->done) {
        TRY(courier_pause(journey->courier, journey->pause_ms));
        journey->pause_ms = 0;
        TRY(request_once(journey));
    }
    return ok();
}

/* A 5xx says nothing of whether a write happened: a proxy in between may have lost the real answer. */
static Result settle_write(const Journey *journey, Result result) {
    const VendorReply *reply = &journey->delivery->reply;
    if (!journey->sent || reply->status / 100 == 4 || (reply->fault && reply->status < 500))
        return result;
    journey->delivery->took_effect = true;
    if (succeeded(result) && reply->status >= 500 && journey->call.idempotency_key)
        result = fail(REASON_VENDOR_ERROR, "%s answered %d.", journey->call.url.authority, reply->status);
    if (succeeded(result))
        return result;
    return fail(
        REASON_OUTCOME_UNKNOWN,
        "The write was sent and may have taken effect, so do not repeat it; a person must check. (%s: %s)",
        reason_name(result.reason), result.message);
}

static OUT_OF_LINE Result explain(const Journey *journey, Result result) {
    const Call *call = &journey->call;
    if (result.reason == REASON_TIMEOUT)
        result = fail(REASON_VENDOR_TIMEOUT, "%s did not answer within %lld ms.",
                      journey->secret.access_token || !uses_tokens(call->tool) ? call->url.authority
                                                                               : "The token endpoint",
                      (long long)call->tool->timeout_ms);
    if (result.reason == REASON_ADDRESS_NOT_ALLOWED && call->tool->name && !call->tool->allow_private_address)
        result =
            fail(result.reason, "%s A private address needs allowPrivateAddress in the tool's definition.",
                 result.message);
    return call->effect == TOOL_READ ? result : settle_write(journey, result);
}

Result vendor_call(Arena *arena, const Call *call, const Courier *courier, Delivery *delivery) {
    *delivery = (Delivery){0};
    Journey journey = {
        .arena = arena, .call = *call, .courier = courier, .delivery = delivery, .secret = courier->secret};
    journey.call.headers = (HttpHeaders){0};
    for (size_t i = 0; i < call->headers.count; i++)
        PUSH(arena, &journey.call.headers, call->headers.items[i]);
    if (!http_header(call->headers, "User-Agent"))
        PUSH(arena, &journey.call.headers, (HttpHeader){"User-Agent", tool_user_agent(arena, call->tool)});
    return explain(&journey, travel(&journey));
}
