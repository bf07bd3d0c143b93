/* The part of text.h that writes bytes as text: hex, base64, percent escapes and ids. */
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static const char standard_alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static const char url_alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

void hex_write(Bytes bytes, char *hex) {
    for (size_t i = 0; i < bytes.size; i++) {
        hex[2 * i] = "0123456789abcdef"[(uint8_t)bytes.data[i] >> 4];
        hex[2 * i + 1] = "0123456789abcdef"[(uint8_t)bytes.data[i] & 15];
    }
}

char *hex_encode(Arena *arena, Bytes bytes) {
    char *hex = arena_alloc(arena, bytes.size + 1, 2);
    hex_write(bytes, hex);
    return hex;
}

static int hex_value(int digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool hex_decode(Bytes hex, void *decoded, size_t size) {
    if (hex.size != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        int high = hex_value(hex.data[2 * i]), low = hex_value(hex.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        ((uint8_t *)decoded)[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

static char *encode64(Arena *arena, Bytes bytes, const char *alphabet, bool padded) {
    char *text = arena_alloc(arena, bytes.size / 3 + 2, 4), *end = text;
    const uint8_t *data = (const uint8_t *)bytes.data;
    for (size_t i = 0; i < bytes.size; i += 3) {
        size_t left = bytes.size - i;
        uint32_t group = (uint32_t)data[i] << 16 | (left > 1 ? (uint32_t)data[i + 1] << 8 : 0) |
                         (left > 2 ? data[i + 2] : 0);
        for (size_t j = 0; j < 4; j++)
            if (j <= left)
                *end++ = alphabet[group >> (18 - 6 * j) & 63];
            else if (padded)
                *end++ = '=';
    }
    return text;
}

char *base64_encode(Arena *arena, Bytes bytes) {
    return encode64(arena, bytes, standard_alphabet, true);
}

char *base64url_encode(Arena *arena, Bytes bytes) {
    return encode64(arena, bytes, url_alphabet, false);
}

/* Spare bits must be zero, so that each value has one spelling. */
static bool decode64(Arena *arena, Bytes text, const char *alphabet, Bytes *decoded) {
    uint8_t values[256] = {0};
    for (uint8_t i = 0; i < 64; i++)
        values[(uint8_t)alphabet[i]] = i + 1;
    char *bytes = arena_alloc(arena, text.size / 4 + 1, 3);
    size_t size = 0;
    uint32_t held = 0, bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t value = values[(uint8_t)text.data[i]];
        if (value == 0)
            return false;
        held = (held << 6 | (value - 1U)) & 0xFFF;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            bytes[size++] = (char)(held >> bits);
        }
    }
    *decoded = (Bytes){bytes, size};
    return bits < 6 && (held & ((1U << bits) - 1)) == 0;
}

bool base64_decode(Arena *arena, Bytes text, Bytes *decoded) {
    if (text.size % 4 != 0)
        return false;
    for (int i = 0; i < 2 && text.size > 0 && text.data[text.size - 1] == '='; i++)
        text.size--;
    return decode64(arena, text, standard_alphabet, decoded);
}

bool base64url_decode(Arena *arena, Bytes text, Bytes *decoded) {
    return decode64(arena, text, url_alphabet, decoded);
}

char *percent_encode(Arena *arena, Bytes bytes) {
    char *text = arena_alloc(arena, bytes.size + 1, 3), *end = text;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        if ((byte < 0x80 && isalnum(byte)) || (byte != 0 && strchr("-._~", byte))) {
            *end++ = (char)byte;
            continue;
        }
        *end++ = '%';
        *end++ = "0123456789ABCDEF"[byte >> 4];
        *end++ = "0123456789ABCDEF"[byte & 15];
    }
    return text;
}

bool percent_decode(Arena *arena, Bytes text, Bytes *decoded) {
    char *bytes = arena_alloc(arena, text.size + 1, 1);
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '%') {
            bytes[size++] = text.data[i];
            continue;
        }
        if (text.size - i < 3)
            return false;
        int high = hex_value(tolower((uint8_t)text.data[i + 1]));
        int low = hex_value(tolower((uint8_t)text.data[i + 2]));
        if (high < 0 || low < 0)
            return false;
        bytes[size++] = (char)(high << 4 | low);
        i += 2;
    }
    *decoded = (Bytes){bytes, size};
    return true;
}

void random_fill(void *memory, size_t size) {
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)memory + filled, size - filled, 0);
        if (got < 0 && errno != EINTR)
            abort();
        filled += got > 0 ? (size_t)got : 0;
    }
}

char *random_hex(Arena *arena, size_t size) {
    char *random = arena_alloc(arena, size, 1);
    random_fill(random, size);
    return hex_encode(arena, (Bytes){random, size});
}

char *new_id(Arena *arena, const char *prefix) {
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    char id[27] = {0};
    uint8_t random[16];
    random_fill(random, sizeof random);
    uint64_t now = (uint64_t)wall_ms();
    for (size_t i = 0; i < 10; i++)
        id[i] = alphabet[now >> (45 - 5 * i) & 31];
    for (size_t i = 0; i < sizeof random; i++)
        id[10 + i] = alphabet[random[i] & 31];
    return text_format(arena, "%s%s%s", prefix, text_ends_with(prefix, "_") ? "" : "_", id);
}
