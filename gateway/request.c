/* What handlers do with a request. */
#include "gateway/gateway.h"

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
    bool awaited = !http_body_arrived(request->http);
    TRY(http_read_body(request->http, (size_t)request->gateway->limits.body_max, body));
    /* The client sets the pace, so a body could end long after a revocation. */
    return awaited && !request->route->checks_revocation ? request_recheck(request) : ok();
}

Tx *request_tx(const Request *request) {
    return tx_begin(request->db, request->arena, request->org);
}

Result reply_encoded(Request *request, int status, Bytes json) {
    if (request->caller.kind == CALLER_PERSON)
        http_set_header(request->http, "Cache-Control", "no-store");
    http_reply(request->http, status, "application/json", json);
    return ok();
}

Result reply_json(Request *request, int status, const Json *body) {
    return reply_encoded(request, status, json_compact(request->arena, body));
}

Result reply_shape(Request *request, int status, const Shape *shape, const void *value) {
    return reply_encoded(request, status, shape_write(request->arena, shape, value));
}
