/* A frame (frame.h) as bytes in memory, without its descriptor. This is apart from the sockets so that the
 * static shell links no event loop. Pure. */
#pragma once

#include "lib/wire/frame.h"

typedef struct {
    uint32_t type;
    uint32_t sizes[FRAME_PARTS];
} FrameHeader;

/* Fails with too_large if the parts are past `limit` bytes together. */
MUST_USE Result frame_check_size(const FrameHeader *header, size_t limit);

void frame_append(Buffer *out, const Frame *frame);
/* Takes the first frame off `rest`, if that holds the `whole` of it. Its parts point there, and end in no
 * NUL. Fails with too_large past `limit` bytes. */
MUST_USE Result frame_split(Bytes *rest, size_t limit, Frame *frame, bool *whole);
