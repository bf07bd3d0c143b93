/* Frames on a Unix stream socket: a type, a few runs of bytes, and at most one descriptor. A frame is the
 * type and each part's size (32 bits each, host order), then the parts. The functions that take a Loop
 * yield. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/task.h"

#define FRAME_PARTS 3

typedef struct {
    uint32_t type;
    Bytes parts[FRAME_PARTS]; /* once received, each ends in an uncounted NUL */
    bool has_fd;
    int fd; /* sending leaves it open; once received, the arena closes it */
} Frame;

/* A non-blocking socket connected to, or listening at, `path`, which may be longer than a socket address. */
MUST_USE Result frame_connect(Loop *loop, const char *path, int *socket);
MUST_USE Result frame_listen(const char *path, int *socket);

/* One task at a time may send on a socket, and one receive. The timeouts bound each silence. */
MUST_USE Result frame_send(Loop *loop, int socket, const Frame *frame, int64_t timeout_ms);
/* Fails with connection_reset at the end of the stream, timeout, or too_large past `limit` bytes. */
MUST_USE Result frame_receive(Loop *loop, Arena *arena, int socket, size_t limit, int64_t timeout_ms,
                              Frame *frame);
