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

const char *gateway_public_url(const Gateway *gateway, Arena *arena) {
    return gateway->public_url ? gateway->public_url
                               : text_format(arena, "https://localhost:%d", gateway->people_port);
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

int route_status(const Route *route) {
    if (route->status)
        return route->status;
    return route->reply || route->media_type ? 200 : 204;
}

static Result check_declared(const Route *route, int status, bool body_declared) {
    if (body_declared && (status == route_status(route) || status == route->other_status))
        return ok();
    return fail(REASON_INTERNAL, "the route does not declare this %d reply", status);
}

/* What was not just a read is done, and must be told even if memory is short. */
static Result send_json(Request *request, int status, const Shape *shape, Bytes json, bool refusable) {
    TRY(check_declared(request->route, status, shape && shape == request->route->reply));
    /* A client that reads slowly keeps all of this alive. */
    size_t held = claim_size(request->claim) + 2 * json.size;
    if ((refusable || text_equal(request->http->method, "GET")) && held <= claim_max(request->claim))
        TRY(claim_admit(request->claim, held, 0));
    claim_set(request->claim, held);
    if (request->caller.kind == CALLER_PERSON)
        http_set_header(request->http, "Cache-Control", "no-store");
    http_reply(request->http, status, "application/json", json);
    return ok();
}

Result reply_shape(Request *request, int status, const Shape *shape, const void *value) {
    return send_json(request, status, shape, shape_write(request->arena, shape, value), false);
}

Result reply_json(Request *request, int status, const Json *body) {
    return send_json(request, status, request->route->reply, json_compact(request->arena, body), false);
}

Result reply_encoded(Request *request, const Shape *shape, Bytes json, bool refusable) {
    return send_json(request, route_status(request->route), shape, json, refusable);
}

Result reply_bytes(Request *request, int status, const char *media_type, Bytes body) {
    const char *declared = request->route->media_type;
    TRY(check_declared(request->route, status,
                       !media_type || text_equal(declared, media_type) ||
                           text_equal(declared, ANY_MEDIA_TYPE)));
    http_reply(request->http, status, media_type, body);
    return ok();
}

Result reply_stream(Request *request, int64_t size) {
    TRY(check_declared(request->route, 200, request->route->media_type != NULL));
    http_stream_begin(request->http, 200, request->route->media_type, size);
    return ok();
}

Json *reply_around(const Request *request, const Json *rows) {
    const Field *list = request->route->reply->fields;
    while (list->name && list->type != FIELD_OBJECTS)
        list++;
    Json *reply = json_new_object(rows->arena);
    json_set(reply, list->name, rows);
    return reply;
}

Result reply_rows(Request *request, int status, const Json *rows) {
    return reply_json(request, status, reply_around(request, rows));
}
