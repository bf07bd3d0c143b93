/* What handlers do with a request. */
#include "gateway/frame/claims.h"

#include <stdlib.h>
#include <string.h>

const char *request_parameter(const Request *request, const char *name) {
    size_t index = 0;
    for (const char *at = strchr(request->route->path, '{'); at; at = strchr(at + 1, '{'), index++)
        if (bytes_is((Bytes){at + 1, strcspn(at + 1, ".}")}, name))
            return request->parameters[index];
    abort();
}

Result request_read(Request *request, Bytes *body) {
    int64_t announced = request->http->content_length, most = request->gateway->limits.body_max;
    size_t before = claim_size(request->claim);
    bool awaited = !http_body_arrived(request->http);
    if (announced <= most)
        TRY(claim_more(request->claim, (size_t)(announced < 0 ? most : announced)));
    Result read = http_read_body(request->http, (size_t)most, body);
    claim_set(request->claim, before + (succeeded(read) ? body->size : 0));
    TRY(read);
    /* The client sets the pace, so a body could end long after a revocation. */
    return awaited && !request->route->checks_revocation ? request_recheck(request) : ok();
}

Tx *request_tx(const Request *request) {
    return tx_begin(request->db, request->arena, request->org);
}

/* A client that reads slowly keeps all of this alive. */
static size_t held_with_reply(const Request *request, Bytes json) {
    return claim_size(request->claim) + 2 * json.size;
}

static Result send_reply(Request *request, int status, Bytes json, size_t held) {
    claim_set(request->claim, held);
    if (request->caller.kind == CALLER_PERSON)
        http_set_header(request->http, "Cache-Control", "no-store");
    http_reply(request->http, status, "application/json", json);
    return ok();
}

Result reply_if_room(Request *request, int status, Bytes json) {
    size_t held = held_with_reply(request, json);
    if (held <= claim_max(request->claim))
        TRY(claim_admit(request->claim, held, 0));
    return send_reply(request, status, json, held);
}

/* What was not just a read is done, and must be told. */
Result reply_encoded(Request *request, int status, Bytes json) {
    return text_equal(request->http->method, "GET")
               ? reply_if_room(request, status, json)
               : send_reply(request, status, json, held_with_reply(request, json));
}

Result reply_json(Request *request, int status, const Json *body) {
    return reply_encoded(request, status, json_compact(request->arena, body));
}

Result reply_shape(Request *request, int status, const Shape *shape, const void *value) {
    return reply_encoded(request, status, shape_write(request->arena, shape, value));
}
