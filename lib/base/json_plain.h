/* The part of a JSON string that needs no escape. Readers and writers spend most of their time on it. */
#pragma once

#include "lib/base/text.h"

#include <string.h>

/* Whether each of eight bytes is ASCII, and no control character, quote or backslash. */
static inline bool json_word_is_plain(const char *at) {
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word;
    memcpy(&word, at, sizeof word);
    /* A byte that is too small for what is taken from it gets its high bit. */
    uint64_t marks =
        word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return (marks & ones * 0x80) == 0;
}

/* Where the bytes from `at` that stand for themselves end. */
static inline size_t json_plain_end(Bytes text, size_t at) {
    while (at < text.size) {
        uint8_t byte = (uint8_t)text.data[at];
        if (byte < ' ' || byte == '"' || byte == '\\')
            break;
        if (byte < 0x80) {
            at += text.size - at >= sizeof(uint64_t) && json_word_is_plain(text.data + at) ? sizeof(uint64_t)
                                                                                           : 1;
            continue;
        }
        uint32_t code_point;
        size_t length = utf8_decode(bytes_slice(text, at, 4), &code_point);
        if (length == 0)
            break;
        at += length;
    }
    return at;
}
