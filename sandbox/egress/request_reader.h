/* HTTP/1 requests as a sandbox sends them, read from a socket on demand by llhttp, with no lenient flag
 * set.
 *
 * - A head has at most 64 KiB and 100 headers, one Host, and no transfer coding but chunked.
 * - Nothing that it gives can end a line or a word, so a request that is written anew from it has one
 *   reading.
 * - The target is not interpreted here, and the bytes after a request's end are left unread.
 *
 * The three functions that read yield. */
#pragma once

#include "lib/base/task.h"
#include "lib/net/http.h"

typedef struct RequestReader RequestReader;

typedef struct {
    const char *method;
    const char *target;
    HttpHeaders headers; /* as sent, in order */
    bool chunked;
    int64_t content_length; /* -1 if it names none */
    bool http_1_0;
} RequestHead;

/* Lives as long as the arena, as do the heads that it reads. */
RequestReader *request_reader_new(Arena *arena, Loop *loop, int fd);

/* invalid_request or too_large for what cannot be read in exactly one way, connection_reset if it ends early.
 */
MUST_USE Result request_read_head(RequestReader *reader, RequestHead *head);
/* The next piece of the body, good until the next call; empty at its end. */
MUST_USE Result request_read_body(RequestReader *reader, Bytes *piece);
/* After a request's end: what else has arrived, once that is at least `at_least` bytes. It stays unread. */
MUST_USE Result request_peek(RequestReader *reader, size_t at_least, Bytes *bytes);

/* Whether the header concerns only one hop: by its name, or because Connection lists it. */
bool head_is_hop_header(const RequestHead *head, const char *name);
