/* browser_step: one action in a browser, whose sandbox lasts from step to step. */
#include "lib/base/clock.h"
#include "lib/wire/ops/offer.h"
#include "lib/wire/session.h"
#include "lib/wire/url.h"

const char *const browser_action_names[] = {"",     "navigate", "click",      "type",   "select", "press",
                                            "wait", "read",     "screenshot", "submit", "close",  NULL};

static Result check_browser(Arena *arena, void *value) {
    Op *op = value;
    const char *action = browser_action_names[op->action];
    bool enters = op->action == BROWSER_TYPE || op->action == BROWSER_SELECT;
    op->network = NETWORK_ALLOWLIST;
    if (!op->session_id)
        op->session_id = SESSION_ID_DEFAULT;
    TRY(op_check_session_id(op));
    if (op->action == BROWSER_NAVIGATE && !op->url)
        return fail(REASON_INVALID_REQUEST, "navigate needs a url");
    if ((enters || op->action == BROWSER_CLICK) && !op->selector)
        return fail(REASON_INVALID_REQUEST, "%s needs a selector; a read step lists what is on the page",
                    action);
    if ((enters || op->action == BROWSER_PRESS) && !op->text)
        return fail(REASON_INVALID_REQUEST, "%s needs text", action);
    /* A fragment never leaves the browser. */
    return op->url ? in_context(url_parse(arena, text_before(arena, op->url, "#"), &(Url){0}), "url") : ok();
}

static const Field browser_fields[] = {
    {TEXT_FIELD("sessionId", Op, session_id),
     .help = "Steps with the same id share one browser. Default \"default\"."},
    {ENUM_FIELD("action", Op, action, browser_action_names), .required = true,
     .help = "What to do. read describes the page, with a handle for each thing that can be acted on."},
    {TEXT_FIELD("url", Op, url), .max = OP_URL_MAX,
     .help = "For navigate: a URL on one of the manifest's allowedDomains."},
    {TEXT_FIELD("selector", Op, selector), .min = 1, .max = 4 * KIB,
     .help = "The element: a handle from read, or a CSS selector."},
    {TEXT_FIELD("text", Op, text), .max = MIB,
     .help = "What to type, the option to select, the key to press, or the text to wait for. In a password "
             "field, {{secret:NAME}} types a stored secret."},
    {BOOL_FIELD("requiresApproval", Op, requires_approval),
     .help = "True asks a person first. False cannot waive an approval that is due."},
    {BOOL_FIELD("acceptDialog", Op, accept_dialog),
     .help = "Answer OK to a confirm() or prompt() that the step opens, with text as the prompt's answer. By "
             "default it is dismissed."},
    {INT_FIELD("timeoutMs", Op, timeout_ms), .min = 1, .max = HOUR_MS, .fallback = OP_TIMEOUT_DEFAULT_MS,
     .help = "How long the step may take. Default 30000."},
    {0},
};

static const char *summarise_step(Arena *arena, const Op *op) {
    const char *target = op->url ? op->url : op->selector;
    return text_format(arena, "In the browser, %s%s%s", browser_action_names[op->action], target ? " " : "",
                       target ? target : "");
}

static void offer_browser(OpOffer *offer) {
    offer->unusable = offer->manifest->allowed_domains.count == 0;
    offer_list(offer, "It can reach only", offer->manifest->allowed_domains);
}

const OpSpec browser_step_spec = {
    .help = "Take one step in a sandboxed browser that reaches only the allowed domains.",
    .args = &(const Shape){.size = sizeof(Op), .fields = browser_fields, .check = check_browser},
    .handler = HANDLER_BROWSER,
    .network = OP_NETWORK_ALLOWED_DOMAINS,
    .holds_requests = true,
    .summary = summarise_step,
    .offer = offer_browser,
};
