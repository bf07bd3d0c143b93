#include "gateway/ops/held.h"

#include "lib/store/browsers.h"
#include "lib/wire/url.h"

Result held_describe(Arena *arena, Bytes description, Facts *facts) {
    HeldRequest held;
    Url url;
    TRY(shape_parse(arena, &held_request_shape, description, &held));
    /* Browsers leave characters in a query that url_parse() refuses. */
    TRY(url_parse(arena, text_before(arena, held.url, "?#"), &url));
    Op *step = NEW(arena, Op);
    *step = *facts->op;
    step->browser.url = NULL;
    facts->op = step;
    facts->browser_writes = true;
    facts->method = held.method;
    facts->host = url.host;
    facts->port = url.port;
    facts->url_path = url.path;
    return ok();
}

Result held_load(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                 const char *approval_id, Bytes *description) {
    HeldBlobs held;
    *description = (Bytes){0};
    TRY(browser_held_find(db, arena, org, run_id, op_id, approval_id, &held));
    return hash_present(held.request) ? blob_get(db, arena, org, held.request, BROWSER_HELD_MAX, description)
                                      : ok();
}

bool held_asks_later(Arena *arena, const Policy *policy, const Facts *facts) {
    if (facts->op->kind != OP_BROWSER_STEP || facts->op->browser.action != BROWSER_SUBMIT ||
        facts->browser_writes)
        return false;
    Op click = *facts->op;
    click.browser.action = BROWSER_CLICK;
    Facts as_click = *facts;
    as_click.op = &click;
    return policy_decide(arena, policy, &as_click).effect == EFFECT_ALLOW;
}
