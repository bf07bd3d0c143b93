#include "sandbox/supervisor/unread.h"

#include <string.h>

/* Dropping moves all that stays, so it is done seldom. */
#define KEPT_AFTER_DROP (UNREAD_MAX / 4 * 3)
#define LINE_SOUGHT_MAX ((size_t)(16 * KIB))
enum { CHARACTER_MAX = 4 };

Unread unread_new(void) {
    return (Unread){.bytes = buffer_new(BUFFER_ROOMY)};
}

void unread_free(Unread *unread) {
    buffer_free(&unread->bytes);
}

static size_t past_character(Bytes bytes, size_t at) {
    for (size_t most = at + CHARACTER_MAX - 1;
         at < most && at < bytes.size && (bytes.data[at] & 0xc0) == 0x80;)
        at++;
    return at;
}

void unread_add(Unread *unread, Bytes bytes) {
    buffer_append(&unread->bytes, bytes);
    Bytes all = buffer_bytes(&unread->bytes);
    if (all.size <= UNREAD_MAX)
        return;
    size_t excess = all.size - KEPT_AFTER_DROP;
    const char *line_end = memchr(all.data + excess, '\n', LINE_SOUGHT_MAX);
    excess = line_end ? (size_t)(line_end + 1 - all.data) : past_character(all, excess);
    buffer_consume(&unread->bytes, excess);
    unread->dropped += (int64_t)excess;
}

static Bytes whole_characters(const Unread *unread, bool ended) {
    Bytes all = buffer_bytes(&unread->bytes);
    return ended ? all : bytes_slice(all, 0, utf8_whole_prefix(all));
}

bool unread_ready(const Unread *unread, bool ended) {
    return whole_characters(unread, ended).size > 0;
}

Bytes unread_take(Unread *unread, Arena *arena, size_t most, bool ended, int64_t *dropped) {
    Bytes all = whole_characters(unread, ended);
    size_t size = all.size;
    if (size > most) {
        const char *line_end = memrchr(all.data, '\n', most);
        size = line_end ? (size_t)(line_end + 1 - all.data) : utf8_whole_prefix(bytes_slice(all, 0, most));
        if (size == 0)
            size = past_character(all, 1);
    }
    Bytes piece = bytes_copy(arena, bytes_slice(all, 0, size));
    if (size == unread->bytes.size) {
        buffer_free(&unread->bytes);
    } else {
        buffer_consume(&unread->bytes, size);
    }
    *dropped = unread->dropped;
    unread->dropped = 0;
    return piece;
}
