/* Server-sent events, read from pieces that are cut anywhere. The caller bounds how much it gives. Pure. */
#pragma once

#include "lib/base/buffer.h"

#define SSE_ID_MAX 1024

typedef struct {
    char last_id[SSE_ID_MAX + 1]; /* of the last whole event that had one; empty if it was too long */
    int64_t retry_ms;             /* how long to wait before connecting again; -1 until the stream says */
    Buffer data;                  /* of the event that sse_take() has just found */
    /* The rest is the reader's own. */
    Buffer line;
    char id[SSE_ID_MAX + 1];
    bool started, after_return, other_type, found;
} SseReader;

#define AUTO_SSE __attribute__((cleanup(sse_free)))
SseReader sse_new(void);
void sse_free(SseReader *reader);
/* Takes bytes off the piece until an event of type `message` that has data is whole; false if they run out.
 */
bool sse_take(SseReader *reader, Bytes *piece);
/* For a new connection: forgets the event that was cut short. */
void sse_restart(SseReader *reader);
size_t sse_size(const SseReader *reader); /* the bytes that it holds */
