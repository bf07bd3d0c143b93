#include "sandbox/supervisor/unread.h"

#include "sandbox/supervisor/words.h"

#include <string.h>
#include <sys/param.h>

#define LINE_SOUGHT_MAX ((size_t)(16 * KIB))
enum { CHARACTER_MAX = 4 };

Unread unread_new(bool whole_words) {
    return (Unread){.bytes = buffer_new(BUFFER_ROOMY), .whole_words = whole_words};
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

/* Into a new buffer, so that the memory held follows what is unread. */
static void consume(Unread *unread, size_t size) {
    Buffer rest = buffer_new(BUFFER_ROOMY);
    buffer_append(&rest, bytes_slice(buffer_bytes(&unread->bytes), size, SIZE_MAX));
    buffer_free(&unread->bytes);
    unread->bytes = rest;
}

/* Dropping copies all that stays, so it is done seldom. */
void unread_shed(Unread *unread) {
    Bytes all = buffer_bytes(&unread->bytes);
    size_t excess = all.size - MIN(all.size, UNREAD_MAX) / 4 * 3;
    Bytes sought = bytes_slice(all, excess, LINE_SOUGHT_MAX);
    const char *line_end = memchr(sought.data, '\n', sought.size);
    excess =
        line_end ? (size_t)(line_end + 1 - all.data) : past_character(all, words_next_start(all, excess));
    consume(unread, excess);
    unread->dropped += (int64_t)excess;
}

void unread_add(Unread *unread, Bytes bytes) {
    buffer_append(&unread->bytes, bytes);
    if (unread->bytes.size > UNREAD_MAX)
        unread_shed(unread);
}

static size_t whole_prefix(const Unread *unread, Bytes text) {
    return utf8_whole_prefix(unread->whole_words ? bytes_slice(text, 0, words_whole_prefix(text)) : text);
}

static Bytes ready(const Unread *unread, bool ended) {
    Bytes all = buffer_bytes(&unread->bytes);
    return ended ? all : bytes_slice(all, 0, whole_prefix(unread, all));
}

bool unread_ready(const Unread *unread, bool ended) {
    return ready(unread, ended).size > 0;
}

Bytes unread_take(Unread *unread, Arena *arena, size_t most, bool ended, int64_t *dropped) {
    Bytes all = ready(unread, ended);
    size_t size = all.size;
    if (size > most) {
        const char *line_end = memrchr(all.data, '\n', most);
        size = line_end ? (size_t)(line_end + 1 - all.data) : whole_prefix(unread, bytes_slice(all, 0, most));
        if (size == 0)
            size = utf8_whole_prefix(bytes_slice(all, 0, most));
        if (size == 0)
            size = past_character(all, 1);
    }
    Bytes piece = bytes_copy(arena, bytes_slice(all, 0, size));
    consume(unread, size);
    *dropped = unread->dropped;
    unread->dropped = 0;
    return piece;
}
