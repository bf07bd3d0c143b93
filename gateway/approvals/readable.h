/* A request as a person reads it: {"sentence", "totals", "fields", "truncated"}, where totals and fields are
 * outlines. It is made here once, and the dashboard and the command only draw it. Pure. */
#pragma once

#include "lib/net/http.h"
#include "lib/wire/op.h"
#include "proxy/tool.h"

/* An HTTP request that an op stands for but does not spell out: one in an artifact, or one that a page made.
 */
typedef struct {
    const char *method;
    const char *url;
    HttpHeaders headers;
    Bytes body;
} Outgoing;

/* `tool` and `outgoing` may be NULL. The result shares strings with the op. */
Json *readable_request(Arena *arena, const Op *op, const Tool *tool, const Outgoing *outgoing);
