/* What a process has written to one stream and no step has returned yet. It keeps the newest bytes, and
 * counts those that it drops. A piece that is taken never begins or ends inside a character, and with
 * `whole_words` not inside a word (words.h) either, so the last one written waits for its end. Pure. */
#pragma once

#include "lib/base/buffer.h"

#define UNREAD_MAX ((size_t)MIB)

typedef struct {
    Buffer bytes;
    bool whole_words;
    int64_t dropped; /* since a piece was last taken */
} Unread;

Unread unread_new(bool whole_words);
void unread_free(Unread *unread);
/* Past UNREAD_MAX, the oldest lines go. */
void unread_add(Unread *unread, Bytes bytes);
/* Drops the oldest quarter. */
void unread_shed(Unread *unread);
/* Whether unread_take() would return anything. `ended`: no more will be added. */
bool unread_ready(const Unread *unread, bool ended);
/* Takes the oldest `most` bytes or fewer, but at least a character. If some must stay, the piece ends with a
 * line where it can. *dropped is how many bytes were lost just before it. */
Bytes unread_take(Unread *unread, Arena *arena, size_t most, bool ended, int64_t *dropped);
