/* Every request of every frame, popup and worker stops here first. One to a host that is not allowed is
 * refused, one that writes is held, and the rest go on, during a step. The link checks hosts again. */
#include "sandbox/browser/browser.h"

#include "lib/wire/url.h"

#include <string.h>
#include <strings.h>

enum {
    /* A page's word that a navigation is a form's can arrive after the request itself. */
    FORM_NEWS_MS = 300,
    /* A page that stays silent so long with a request held is taken to be waiting for that request. */
    STALL_MS = 5000,
    EXPECT_MS = 1000,
    NOTED_URL_MAX = 2000,
};

static void answer(Browser *browser, const Json *paused, const char *error) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *parameters = params(arena, "{'requestId':%s}", json_find_text(paused, "/requestId"));
    json_set_text(parameters, "errorReason", error);
    browser_send(browser, NULL, error ? "Fetch.failRequest" : "Fetch.continueRequest", parameters);
}

static void note_request(Browser *browser, const Json *paused, const char *outcome) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *entry =
        params(arena, "{'method':%s,'outcome':%s}", json_find_text(paused, "/request/method"), outcome);
    Bytes url = scrub_text(arena, browser->scrubber, json_bytes(json_find(paused, "/request/url")));
    json_set_bytes(entry, "url", bytes_slice(url, 0, NOTED_URL_MAX));
    notes_add(browser->notes.requests, entry);
}

static bool is_document(const Json *paused) {
    return text_equal(json_find_text(paused, "/resourceType"), "Document");
}

static bool is_navigation(Browser *browser, const Json *paused) {
    return is_document(paused) && tab_of_frame(browser, json_find_text(paused, "/frameId"));
}

/* Only scheme and authority are read: a browser leaves characters elsewhere that url_parse() refuses. */
static Result origin_of(Arena *arena, const char *text, Url *url) {
    const char *authority = strstr(text, "://");
    size_t size = authority ? (size_t)(authority + 3 - text) + strcspn(authority + 3, "/?#") : 0;
    return url_parse(arena, text_from(arena, (Bytes){text, size}), url);
}

static bool refuse_if_not_allowed(Browser *browser, const Json *paused) {
    AUTO_ARENA Arena *arena = arena_new();
    Url url;
    bool known = succeeded(origin_of(arena, json_find_text(paused, "/request/url"), &url));
    if (known && domains_allow(browser->domains, url.host, url.port))
        return false;
    /* An aborted navigation leaves the page as it was. */
    answer(browser, paused, is_document(paused) ? "Aborted" : "BlockedByClient");
    const char *name =
        known ? text_format(arena, strchr(url.host, ':') ? "[%s]:%d" : "%s:%d", url.host, url.port)
              : "(not a plain http or https URL)";
    Result refusal = fail(REASON_NETWORK_NOT_ALLOWED, "%s is not in the manifest's allowedDomains.", name);
    Json *violations = browser->notes.violations;
    bool listed = false;
    for (size_t i = 0; i < json_count(violations); i++)
        listed |= text_equal(json_find_text(json_at(violations, i), "/name"), name);
    if (!listed)
        notes_add(violations, params(arena, "{'kind':'network','name':%s,'reason':%s,'message':%s}", name,
                                     reason_name(refusal.reason), refusal.message));
    if (is_document(paused))
        browser->expect_until = browser->popup_until = 0;
    if (is_navigation(browser, paused) && browser->stepping)
        browser->notes.trouble = refusal;
    return true;
}

static Hash url_hash(const char *url) {
    return hash_of((Bytes){url, strcspn(url, "#")});
}

void navigation_requested(Browser *browser, const char *url, bool by_form) {
    if (!url)
        return;
    size_t at = browser->navigations++ % COUNT(browser->forms);
    browser->forms[at] = by_form ? url_hash(url) : (Hash){0};
    browser->links[at] = by_form ? (Hash){0} : url_hash(url);
}

static bool take_listed(Hash *list, size_t count, Hash wanted) {
    for (size_t i = 0; i < count; i++)
        if (hash_equal(list[i], wanted)) {
            list[i] = (Hash){0};
            return true;
        }
    return false;
}

/* False while it is not yet known whether a GET is a form's. */
static bool classify(Browser *browser, PausedRequest *request) {
    const char *url = json_find_text(request->event, "/request/url");
    if (request->writes || !is_document(request->event) || !strchr(url, '?') ||
        json_get(request->event, "redirectedRequestId"))
        return true;
    request->writes = take_listed(browser->forms, COUNT(browser->forms), url_hash(url));
    return request->writes || take_listed(browser->links, COUNT(browser->links), url_hash(url)) ||
           monotonic_ms() - request->arrived_at >= FORM_NEWS_MS;
}

static void forget(Browser *browser, PausedRequest *request) {
    arena_free(request->arena);
    memmove(request, request + 1,
            (size_t)(&browser->paused[--browser->paused_count] - request) * sizeof *request);
}

/* False unless every byte is known: what cannot be shown cannot be approved. */
static bool body_of(Arena *arena, const Json *paused, Bytes *body) {
    const Json *entries = json_find(paused, "/request/postDataEntries");
    AUTO_BUFFER Buffer whole = buffer_new(BROWSER_BODY_MAX);
    for (size_t i = 0; i < json_count(entries); i++) {
        Bytes encoded = json_bytes(json_get(json_at(entries, i), "bytes")), part;
        if (!encoded.data || !base64_decode(arena, encoded, &part))
            return false;
        buffer_append(&whole, part);
    }
    bool known = !whole.overflowed &&
                 (json_count(entries) > 0 || !json_truth(json_find(paused, "/request/hasPostData")));
    *body = buffer_take(&whole, arena);
    return known;
}

/* Nothing waits for the reply to a beacon or a report, so nobody is asked about one. */
static bool can_be_held(const Json *paused) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes body;
    return !texts_contain(TEXTS("Ping", "CSPViolationReport"), json_find_text(paused, "/resourceType")) &&
           body_of(arena, paused, &body);
}

/* A 307 or 308 sends the body on as it left us, with the real secret in it. */
static bool redirects_a_secret(const Browser *browser, const Json *paused) {
    AUTO_ARENA Arena *arena = arena_new();
    Url url = {0};
    bool known = succeeded(origin_of(arena, json_find_text(paused, "/request/url"), &url));
    return json_get(paused, "redirectedRequestId") && !secrets_allow(browser, known ? url.origin : "");
}

void request_paused(Browser *browser, const Json *paused) {
    const char *method = json_find_text(paused, "/request/method");
    if (!method || !json_find_text(paused, "/request/url") || !json_find_text(paused, "/resourceType") ||
        browser->paused_count == PAUSED_MAX) {
        answer(browser, paused, "BlockedByClient");
        return;
    }
    if (is_navigation(browser, paused))
        tab_of_frame(browser, json_find_text(paused, "/frameId"))->sought = true;
    if (refuse_if_not_allowed(browser, paused))
        return;
    bool writes = !texts_contain(TEXTS("GET", "HEAD", "OPTIONS"), method) ||
                  json_truth(json_find(paused, "/request/hasPostData"));
    if (writes && (!can_be_held(paused) || redirects_a_secret(browser, paused))) {
        answer(browser, paused, "Aborted");
        note_request(browser, paused, "dropped");
        return;
    }
    Arena *arena = arena_new();
    browser->paused[browser->paused_count++] = (PausedRequest){.arena = arena,
                                                               .event = json_clone(arena, paused),
                                                               .arrived_at = monotonic_ms(),
                                                               .writes = writes,
                                                               .stalls_page = is_navigation(browser, paused)};
}

void requests_review(Browser *browser) {
    if (!browser->stepping)
        return;
    for (size_t i = 0; i < browser->paused_count;) {
        PausedRequest *request = &browser->paused[i];
        if (!classify(browser, request) || request->writes) {
            i++;
            continue;
        }
        answer(browser, request->event, NULL);
        if (is_document(request->event))
            browser->expect_until = monotonic_ms() + EXPECT_MS;
        forget(browser, request);
    }
}

PausedRequest *request_held(Browser *browser) {
    for (size_t i = 0; i < browser->paused_count; i++)
        if (browser->paused[i].writes)
            return &browser->paused[i];
    return NULL;
}

bool requests_stall_page(const Browser *browser, int64_t since) {
    for (size_t i = 0; i < browser->paused_count; i++) {
        const PausedRequest *request = &browser->paused[i];
        bool own = request->stalls_page && browser->tab_count > 0 &&
                   text_equal(json_find_text(request->event, "/frameId"),
                              browser->tabs[browser->tab_count - 1].target.text);
        if (request->writes && (own || monotonic_ms() - since >= STALL_MS))
            return true;
    }
    return false;
}

Bytes request_describe(Browser *browser, PausedRequest *held) {
    Arena *arena = browser->arena;
    const Json *headers = json_find(held->event, "/request/headers");
    HeldRequest request = {
        new_id(arena, "held"), json_find_text(held->event, "/request/method"),
        text_from(arena, secrets_hide(browser, bytes_of(json_find_text(held->event, "/request/url"))))};
    for (size_t i = 0; i < json_count(headers); i++) {
        const char *name = headers->items[i].key.data;
        bool credential = strcasecmp(name, "cookie") == 0 || strcasecmp(name, "authorization") == 0;
        Bytes value =
            credential ? BYTES("[redacted]") : secrets_hide(browser, json_bytes(headers->items[i].value));
        PUSH(arena, &request.headers, (TextPair){name, text_from(arena, value)});
    }
    Bytes body = {0};
    body_of(arena, held->event, &body);
    if (body.size > 0)
        *(utf8_valid(body) ? &request.body : &request.body_base64) = secrets_hide(browser, body);
    Bytes description = shape_write(arena, &held_request_shape, &request);
    held->shown = hash_of(description);
    return description;
}

static const char *content_type_of(const Json *paused) {
    const Json *headers = json_find(paused, "/request/headers");
    for (size_t i = 0; i < json_count(headers); i++)
        if (strcasecmp(headers->items[i].key.data, "content-type") == 0 && json_text(headers->items[i].value))
            return json_text(headers->items[i].value);
    return "";
}

Result request_release(Browser *browser, Hash shown) {
    Arena *arena = browser->arena;
    PausedRequest *held = request_held(browser);
    Result gone = fail(REASON_APPROVAL_VOIDED, "The page gave up the approved request, so it was not sent.");
    if (!held || !hash_equal(held->shown, shown))
        return gone;
    Json *parameters = params(arena, "{'requestId':%s}", json_find_text(held->event, "/requestId"));
    Bytes body = {0};
    Url url;
    body_of(arena, held->event, &body);
    TRY(origin_of(arena, json_find_text(held->event, "/request/url"), &url));
    /* Chromium is given the bytes that were shown, so that it cannot send others. */
    if (body.size > 0)
        json_set_text(
            parameters, "postData",
            base64_encode(arena, secrets_fill(browser, url.origin, content_type_of(held->event), body)));
    const Json *paused = json_clone(arena, held->event);
    forget(browser, held);
    for (size_t i = 0; i < browser->fetch_count; i++)
        if (text_equal(browser->fetches[i].text, json_find_text(paused, "/networkId")))
            browser->released = browser->fetches[i];
    Result sent = browser_call(browser, NULL, "Fetch.continueRequest", parameters, NULL);
    if (sent.reason == REASON_INVALID_REPLY) {
        browser->released = id_of(NULL);
        return gone;
    }
    note_request(browser, paused, "sent");
    return sent;
}

void requests_drop_refused(Browser *browser, bool leaving) {
    PausedRequest *held = request_held(browser);
    if (!held || (!leaving && !hash_present(held->shown)))
        return;
    while ((held = request_held(browser))) {
        answer(browser, held->event, "Aborted");
        note_request(browser, held->event, "dropped");
        forget(browser, held);
    }
    browser->expect_until = browser->popup_until = 0;
}
