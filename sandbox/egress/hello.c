#include "sandbox/egress/hello.h"

#include "lib/base/buffer.h"

#include <string.h>

#define HELLO_MAX ((size_t)(64 * KIB))
enum { CLIENT_HELLO = 1, SERVER_NAME = 0, HOST_NAME = 0, VERSION_AND_RANDOM = 34, NAME_MAX_BYTES = 253 };

static bool take(Bytes *rest, size_t size, Bytes *taken) {
    if (rest->size < size)
        return false;
    *taken = bytes_slice(*rest, 0, size);
    *rest = bytes_slice(*rest, size, SIZE_MAX);
    return true;
}

static bool take_number(Bytes *rest, size_t width, size_t *number) {
    Bytes digits;
    if (!take(rest, width, &digits))
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | (uint8_t)digits.data[i];
    return true;
}

/* Bytes that follow their own length. */
static bool take_vector(Bytes *rest, size_t width, Bytes *vector) {
    size_t size = 0;
    return take_number(rest, width, &size) && take(rest, size, vector);
}

static bool read_name(Arena *arena, Bytes extension, const char **name) {
    Bytes list, host;
    size_t type = 0;
    if (*name || !take_vector(&extension, 2, &list) || extension.size || !take_number(&list, 1, &type) ||
        type != HOST_NAME || !take_vector(&list, 2, &host) || list.size)
        return false;
    *name = text_from(arena, host);
    return strlen(*name) == host.size && name_is_plain(*name, NAME_MAX_BYTES, "-._");
}

static bool read_hello(Arena *arena, Bytes hello, const char **name) {
    Bytes skipped, extensions = {0};
    if (!take(&hello, VERSION_AND_RANDOM, &skipped) || !take_vector(&hello, 1, &skipped) ||
        !take_vector(&hello, 2, &skipped) || !take_vector(&hello, 1, &skipped))
        return false;
    if (hello.size && (!take_vector(&hello, 2, &extensions) || hello.size))
        return false;
    while (extensions.size) {
        size_t type = 0;
        Bytes extension;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension) ||
            (type == SERVER_NAME && !read_name(arena, extension, name)))
            return false;
    }
    return true;
}

HelloState hello_server_name(Arena *arena, Bytes sent, const char **name) {
    *name = NULL;
    AUTO_BUFFER Buffer joined = buffer_new(HELLO_MAX);
    for (size_t offered = sent.size;;) {
        size_t type = 0, version = 0;
        Bytes fragment, hello;
        if (sent.size && sent.data[0] != TLS_HANDSHAKE_RECORD)
            return HELLO_MALFORMED;
        if (!take_number(&sent, 1, &type) || !take_number(&sent, 2, &version) ||
            !take_vector(&sent, 2, &fragment))
            return offered > HELLO_MAX ? HELLO_MALFORMED : HELLO_INCOMPLETE;
        buffer_append(&joined, fragment);
        Bytes message = buffer_bytes(&joined);
        if (fragment.size == 0 || joined.overflowed || !take_number(&message, 1, &type) ||
            type != CLIENT_HELLO)
            return HELLO_MALFORMED;
        if (take_vector(&message, 3, &hello))
            return message.size == 0 && read_hello(arena, hello, name) ? HELLO_WHOLE : HELLO_MALFORMED;
    }
}
