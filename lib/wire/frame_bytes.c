#include "lib/wire/frame_bytes.h"

#include <string.h>

static uint64_t size_of_parts(const FrameHeader *header) {
    uint64_t total = 0;
    for (size_t i = 0; i < FRAME_PARTS; i++)
        total += header->sizes[i];
    return total;
}

Result frame_check_size(const FrameHeader *header, size_t limit) {
    if (size_of_parts(header) > limit)
        return fail(REASON_TOO_LARGE, "a frame of %llu bytes is past the limit of %zu",
                    (unsigned long long)size_of_parts(header), limit);
    return ok();
}

void frame_append(Buffer *out, const Frame *frame) {
    FrameHeader header = {.type = frame->type};
    for (size_t i = 0; i < FRAME_PARTS; i++)
        header.sizes[i] = (uint32_t)frame->parts[i].size;
    buffer_append(out, (Bytes){(const char *)&header, sizeof header});
    for (size_t i = 0; i < FRAME_PARTS; i++)
        buffer_append(out, frame->parts[i]);
}

Result frame_split(Bytes *rest, size_t limit, Frame *frame, bool *whole) {
    FrameHeader header;
    *whole = false;
    if (rest->size < sizeof header)
        return ok();
    memcpy(&header, rest->data, sizeof header);
    TRY(frame_check_size(&header, limit));
    if (rest->size - sizeof header < size_of_parts(&header))
        return ok();
    *frame = (Frame){.type = header.type, .fd = -1};
    *rest = bytes_slice(*rest, sizeof header, SIZE_MAX);
    for (size_t i = 0; i < FRAME_PARTS; i++) {
        frame->parts[i] = bytes_slice(*rest, 0, header.sizes[i]);
        *rest = bytes_slice(*rest, header.sizes[i], SIZE_MAX);
    }
    *whole = true;
    return ok();
}
