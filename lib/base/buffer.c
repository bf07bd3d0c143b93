#include "lib/base/buffer.h"

#include "lib/base/json_plain.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY ((size_t)256)

Buffer buffer_new(size_t limit) {
    return (Buffer){.limit = limit < SIZE_MAX / 4 ? limit : SIZE_MAX / 4};
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = buffer_new(buffer->limit);
}

char *buffer_reserve(Buffer *buffer, size_t size) {
    if (size > buffer->limit - buffer->size) {
        buffer->overflowed = true;
        return NULL;
    }
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
        if (capacity > buffer->limit + 1)
            capacity = buffer->limit + 1;
        buffer->capacity = capacity > needed ? capacity : needed;
        buffer->data = reallocate(buffer->data, buffer->capacity);
        buffer->data[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_advance(Buffer *buffer, size_t size) {
    buffer->size += size;
    if (buffer->data)
        buffer->data[buffer->size] = '\0';
}

void buffer_append(Buffer *buffer, Bytes bytes) {
    char *room = bytes.size > 0 ? buffer_reserve(buffer, bytes.size) : NULL;
    if (!room)
        return;
    memcpy(room, bytes.data, bytes.size);
    buffer_advance(buffer, bytes.size);
}

void buffer_append_text(Buffer *buffer, const char *text) {
    buffer_append(buffer, bytes_of(text));
}

void buffer_append_byte(Buffer *buffer, char byte) {
    char *room = buffer_reserve(buffer, 1);
    if (!room)
        return;
    *room = byte;
    buffer_advance(buffer, 1);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof small) {
        buffer_append(buffer, (Bytes){small, length > 0 ? (size_t)length : 0});
        return;
    }
    char *room = buffer_reserve(buffer, (size_t)length);
    if (!room)
        return;
    va_start(arguments, format);
    vsnprintf(room, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer_advance(buffer, (size_t)length);
}

void buffer_consume(Buffer *buffer, size_t size) {
    if (size > buffer->size)
        size = buffer->size;
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size + 1);
}

void buffer_clear(Buffer *buffer) {
    buffer->size = 0;
    buffer->overflowed = false;
    buffer_advance(buffer, 0);
}

Result buffer_check(const Buffer *buffer, const char *what) {
    if (buffer->overflowed)
        return fail(REASON_TOO_LARGE, "%s is larger than the limit of %zu bytes", what, buffer->limit);
    return ok();
}

Bytes buffer_bytes(const Buffer *buffer) {
    return (Bytes){buffer->data ? buffer->data : "", buffer->size};
}

Bytes buffer_take(Buffer *buffer, Arena *arena) {
    Bytes bytes = buffer_bytes(buffer);
    if (buffer->data)
        arena_keep(arena, buffer->data, buffer->size);
    *buffer = buffer_new(buffer->limit);
    return bytes;
}

static void append_escape(Buffer *buffer, uint8_t byte) {
    if (byte >= 0x80)
        buffer_append(buffer, BYTES("\xEF\xBF\xBD"));
    else if (byte >= ' ')
        buffer_append(buffer, byte == '"' ? BYTES("\\\"") : BYTES("\\\\"));
    else if (byte >= '\b' && byte <= '\r' && byte != '\v')
        buffer_append(buffer, (Bytes){(char[]){'\\', "btnvfr"[byte - '\b']}, 2});
    else
        buffer_printf(buffer, "\\u%04x", byte);
}

void buffer_append_quoted(Buffer *buffer, Bytes text) {
    buffer_append_byte(buffer, '"');
    size_t written = 0;
    for (size_t at; (at = json_plain_end(text, written)) < text.size; written = at + 1) {
        buffer_append(buffer, bytes_slice(text, written, at - written));
        append_escape(buffer, (uint8_t)text.data[at]);
    }
    buffer_append(buffer, bytes_slice(text, written, SIZE_MAX));
    buffer_append_byte(buffer, '"');
}
