/* HTTP/1 requests as a sandbox sends them, read from a socket on demand (http-parser). */
#pragma once

#include "lib/base/task.h"
#include "lib/net/http.h"

typedef struct Incoming Incoming;

typedef struct {
    const char *method;
    const char *target;
    HttpHeaders headers; /* as sent, in order */
    bool chunked;
    int64_t content_length; /* -1 if it names none */
    bool http_1_0;
} RequestHead;

/* Lives as long as the arena, as do the heads that it reads. */
Incoming *incoming_new(Arena *arena, Loop *loop, int fd);

/* invalid_request or too_large for what cannot be read in exactly one way, connection_reset if it ends early.
 */
MUST_USE Result incoming_head(Incoming *incoming, RequestHead *head);
/* The next piece of the body, good until the next call; empty at its end. */
MUST_USE Result incoming_body(Incoming *incoming, Bytes *piece);
/* After a request's end: what else has arrived, once that is at least `at_least` bytes. It stays unread. */
MUST_USE Result incoming_peek(Incoming *incoming, size_t at_least, Bytes *bytes);

/* Whether the header concerns only one hop: by its name, or because Connection lists it. */
bool head_is_hop_header(const RequestHead *head, const char *name);
