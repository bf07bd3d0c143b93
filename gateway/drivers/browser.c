/* browser_step. Only a navigation opens a session. A secret goes only into a grant whose domains it was set
 * for, sealed to the supervisor. A step that fails once its approved request may have left ends as
 * outcome_unknown. */
#include "gateway/drivers/drivers.h"
#include "gateway/tools/typing.h"
#include "lib/wire/url.h"

#include <string.h>

static SessionTerms session(const PermitTerms *terms) {
    const Op *step = terms->op;
    return (SessionTerms){.kind = SESSION_BROWSER,
                          .id = step->session_id,
                          .opens = step->action == BROWSER_NAVIGATE && !hash_present(terms->release),
                          .closes = step->action == BROWSER_CLOSE,
                          .release = terms->release};
}

static bool reaches_any(Arena *arena, Texts domains, Texts origins) {
    Url url;
    for (size_t i = 0; i < origins.count; i++)
        if (succeeded(url_parse(arena, origins.items[i], &url)) && domains_allow(domains, url.host, url.port))
            return true;
    return false;
}

static Result grant_secret(Gateway *gateway, Arena *arena, const PermitTerms *terms, PublicKey supervisor,
                           Grant *grant) {
    const Op *step = terms->op;
    const char *name = step->action == BROWSER_TYPE ? browser_placeholder_name(arena, step->text) : NULL;
    if (!name)
        return ok();
    TRY(secret_seal_for_typing(gateway, arena, &terms->key, name, supervisor, grant->session));
    if (!reaches_any(arena, grant->allowed_domains, grant->session->secret_origins))
        return fail(REASON_SECRET_UNAVAILABLE, "The secret %s was not set for any of the allowedDomains.",
                    name);
    return ok();
}

/* The browser refuses these itself, so the egress process never hears of them. */
static void record_blocked(Arena *arena, const Json *violations, Outcome *outcome) {
    for (size_t i = 0; i < json_count(violations) && i < VIOLATIONS_MAX; i++) {
        const Json *violation = json_at(violations, i);
        const char *name = json_get_text(violation, "name");
        Url url;
        if (!name || strlen(name) > 300 ||
            failed(url_parse(arena, text_format(arena, "http://%s", name), &url)))
            continue;
        Json *details = json_new_object(arena);
        json_set_text(details, "host", url.host);
        json_set_int(details, "port", url.port);
        PUSH(arena, &outcome->events,
             (Event){"network.denied", .reason = REASON_NETWORK_NOT_ALLOWED, .details = details});
    }
}

/* To the browser, a connection that the link refused is only a page that did not load. An unlisted host is
 * never why: the browser refuses to load from one, so that was a connection opened ahead of need. */
static void add_link_refusals(Arena *arena, const Report *report, Json *violations, Outcome *outcome) {
    for (size_t i = 0; i < report->violations.count; i++) {
        const Violation *violation = &report->violations.items[i];
        if (violation->kind != VIOLATION_NETWORK || !violation->reason || !violation->message)
            continue;
        json_append(violations, shape_encode(arena, &violation_shape, violation));
        Reason reason = reason_from_name(violation->reason);
        if (outcome->verdict.reason == REASON_NAVIGATION_FAILED && reason > REASON_OK &&
            reason != REASON_NETWORK_NOT_ALLOWED)
            outcome->verdict = fail(reason, "%s", violation->message);
    }
}

/* Without the step's own account, nobody can say that the request stayed in. */
static bool may_have_sent(const Json *result) {
    const Json *writes = json_get(result, "writes");
    for (size_t i = 0; i < json_count(writes); i++)
        if (text_equal(json_get_text(json_at(writes, i), "outcome"), "sent"))
            return true;
    return !result;
}

static void describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    Json *violations = json_get(outcome->result, "violations");
    if (json_type(violations) == JSON_ARRAY) {
        record_blocked(arena, violations, outcome);
        add_link_refusals(arena, report, violations, outcome);
    }
    if (failed(outcome->verdict) && hash_present(grant->session->release) && may_have_sent(outcome->result))
        outcome->verdict =
            fail(REASON_OUTCOME_UNKNOWN,
                 "The approved request may have taken effect. Do not send it again; a person must check, and "
                 "record the answer with `capgate ops resolve`. The step then ended as %s: %s",
                 reason_name(outcome->verdict.reason), outcome->verdict.message);
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("text", "title"));
}

/* A step that may ask for a page adds how it was answered, as a vendor call has. */
static const Json *with_page_status(Arena *arena, const Op *op, const Outcome *outcome) {
    BrowserAction action = op->action;
    bool asks = action == BROWSER_NAVIGATE || action == BROWSER_CLICK || action == BROWSER_PRESS ||
                action == BROWSER_SUBMIT;
    if (!asks || !outcome->details)
        return outcome->details;
    Json *details = json_clone_top(arena, outcome->details);
    json_set(details, "httpStatus", json_get(outcome->result, "status"));
    return details;
}

const Driver browser_step_driver = {
    .executor = &sandbox_executor,
    .session = session,
    .grant = grant_secret,
    .describe = describe,
    .redact = redact,
    .details = with_page_status,
};
