/* The part of text.h that writes bytes as text: hex, base64, percent escapes and ids. */
#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

void hex_write(Bytes bytes, char *hex) {
    sodium_bin2hex(hex, 2 * bytes.size + 1, (const uint8_t *)bytes.data, bytes.size);
}

char *hex_encode(Arena *arena, Bytes bytes) {
    char *hex = arena_alloc(arena, bytes.size + 1, 2);
    hex_write(bytes, hex);
    return hex;
}

bool hex_decode(Bytes hex, void *decoded, size_t size) {
    for (size_t i = 0; i < hex.size; i++)
        if (isupper((uint8_t)hex.data[i]))
            return false;
    return hex.size == 2 * size && sodium_hex2bin(decoded, size, hex.data, hex.size, NULL, NULL, NULL) == 0;
}

/* Files travel in this form, and OpenSSL's base64 is several times as fast as libsodium's. */
char *base64_encode(Arena *arena, Bytes bytes) {
    if (bytes.size > GIB)
        abort();
    char *text = arena_alloc(arena, bytes.size / 3 + 2, 4);
    EVP_EncodeBlock((uint8_t *)text, (const uint8_t *)bytes.data, (int)bytes.size);
    return text;
}

/* OpenSSL skips white space at either end, and reads '=' anywhere as six zero bits. So that each value has
 * one spelling, all of the text must be read, '=' may only pad, and the padded bytes must be zero. */
bool base64_decode(Arena *arena, Bytes text, Bytes *decoded) {
    if (text.size % 4 != 0 || text.size > INT_MAX)
        return false;
    size_t padded = text.size / 4 * 3, padding = 0;
    while (padding < 2 && padding < text.size && text.data[text.size - 1 - padding] == '=')
        padding++;
    char *bytes = arena_alloc(arena, padded + 1, 1);
    *decoded = (Bytes){bytes, padded - padding};
    return text.size == 0 ||
           (EVP_DecodeBlock((uint8_t *)bytes, (const uint8_t *)text.data, (int)text.size) == (int)padded &&
            !memchr(text.data, '=', text.size - padding) && bytes[decoded->size] == '\0');
}

char *base64url_encode(Arena *arena, Bytes bytes) {
    size_t room = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    return sodium_bin2base64(arena_alloc(arena, room, 1), room, (const uint8_t *)bytes.data, bytes.size,
                             sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}

/* libsodium 1.0.18 takes bytes above 127 for digits, so the value is written again and compared. */
bool base64url_decode(Arena *arena, Bytes text, Bytes *decoded) {
    char *bytes = arena_alloc(arena, text.size + 1, 1);
    *decoded = (Bytes){bytes, 0};
    return sodium_base642bin((uint8_t *)bytes, text.size, text.data, text.size, NULL, &decoded->size, NULL,
                             sodium_base64_VARIANT_URLSAFE_NO_PADDING) == 0 &&
           bytes_equal(text, bytes_of(base64url_encode(arena, *decoded)));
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
    for (size_t i = 0; i < text.size; i += text.data[i] == '%' ? 3 : 1, size++) {
        if (text.data[i] != '%')
            bytes[size] = text.data[i];
        else if (text.size - i < 3 ||
                 sodium_hex2bin((uint8_t *)bytes + size, 1, text.data + i + 1, 2, NULL, NULL, NULL) != 0)
            return false;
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
