/* The one growable byte buffer, always under a cap. An append past the cap is dropped and remembered,
 * so a writer appends freely and checks once. The data always ends in an uncounted NUL. */
#pragma once

#include "lib/base/text.h"

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    size_t limit;
    bool overflowed;
} Buffer;

/* For what the program builds from inputs that are already capped. */
#define BUFFER_ROOMY ((size_t)(2 * GIB))

/* AUTO_BUFFER Buffer buffer = buffer_new(MIB); */
#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
Buffer buffer_new(size_t limit);
void buffer_free(Buffer *buffer);

void buffer_append(Buffer *buffer, Bytes bytes);
void buffer_append_text(Buffer *buffer, const char *text);
void buffer_append_byte(Buffer *buffer, char byte);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF(2);
/* As a JSON string with the fewest escapes, and U+FFFD for each byte that is not UTF-8. */
void buffer_append_quoted(Buffer *buffer, Bytes text);
/* Room for `size` more bytes, or NULL past the cap; say how many were filled with buffer_advance(). */
char *buffer_reserve(Buffer *buffer, size_t size);
void buffer_advance(Buffer *buffer, size_t size);
void buffer_consume(Buffer *buffer, size_t size); /* from the front */
void buffer_clear(Buffer *buffer);

/* too_large, naming `what` and the cap, if an append was dropped. */
MUST_USE Result buffer_check(const Buffer *buffer, const char *what);
Bytes buffer_bytes(const Buffer *buffer); /* never absent */
/* Hands the contents to the arena and leaves the buffer empty. */
Bytes buffer_take(Buffer *buffer, Arena *arena);
