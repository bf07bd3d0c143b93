#include "gateway/dispatch/link.h"

#include "gateway/frame/claims.h"

/* A call's body, and the op that holds it, as a value and as text. */
#define COPIES_OF_BODY 4

Result serve_link(Request *request) {
    Arena *arena = request->arena;
    AUTO_PRESENTED Presented presented = {0};
    ParcelReader body;
    Parcel ask;
    TRY(presented_read_grant(request, &body, &ask, &presented));
    const Op *op = NULL;
    if (ask.type == LINK_DESTINATIONS) {
        permit_hold(presented.permit, arena);
        op = permit_terms(presented.permit)->op;
    }
    presented_release(&presented);
    const Grant *grant = &presented.grant;
    if (grant->network == NETWORK_OFF)
        return fail(REASON_NETWORK_NOT_ALLOWED, "The grant gives its op no link.");
    if (ask.parts[1].size + ask.parts[2].size > LINK_MESSAGE_MAX)
        return fail_plainly(REASON_TOO_LARGE);
    /* It is the org's memory, and not the worker's. */
    request->claim = claim_new(request->gateway->budget, arena, grant->org);
    TRY(claim_more(request->claim, COPIES_OF_BODY * ask.parts[2].size));
    TRY(parcel_read_rest(&body, arena, &ask));
    LinkAsker asker = {request, grant};
    TRY(publication_get(request->gateway, arena, grant->org, grant->manifest_hash, &asker.publication));

    if (ask.type == LINK_CALL) {
        if (grant->session)
            return fail(REASON_OP_NOT_ALLOWED, "A browser cannot call the run's tools.");
        LinkCall call;
        TRY(shape_parse(arena, &link_call_shape, ask.parts[1], &call));
        return link_call(&asker, &call, ask.parts[2]);
    }
    Destinations destinations;
    if (ask.type != LINK_DESTINATIONS)
        return fail(REASON_INVALID_REQUEST, "The body is not an ask.");
    TRY(shape_parse(arena, &destinations_shape, ask.parts[1], &destinations));
    TRY(link_decide(&asker, op, &destinations));
    Parcel verdicts = {LINK_VERDICTS, {shape_write(arena, &destinations_shape, &destinations)}};
    http_reply(request->http, 200, PARCEL_MEDIA_TYPE, parcel_bytes(arena, &verdicts));
    return ok();
}
