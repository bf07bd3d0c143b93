/* What handlers do with a request. */
#include "gateway/frame/claims.h"

#include <stdlib.h>
#include <string.h>

void *gateway_state(const Gateway *gateway, const Service *service) {
    for (size_t i = 0; gateway->services[i]; i++)
        if (gateway->services[i] == service)
            return gateway->states[i];
    abort();
}

const char *request_parameter(const Request *request, const char *name) {
    size_t index = 0;
    for (const char *at = strchr(request->route->path, '{'); at; at = strchr(at + 1, '{'), index++)
        if (bytes_is((Bytes){at + 1, strcspn(at + 1, ".}")}, name))
            return request->parameters[index];
    abort();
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
