#include "lib/wire/sse.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define KEPT_MAX ((size_t)(16 * KIB))
enum { RETRY_DIGITS_MAX = 12 };

SseReader sse_new(void) {
    return (SseReader){.retry_ms = -1, .data = buffer_new(BUFFER_ROOMY), .line = buffer_new(BUFFER_ROOMY)};
}

void sse_free(SseReader *reader) {
    buffer_free(&reader->data);
    buffer_free(&reader->line);
}

size_t sse_size(const SseReader *reader) {
    return reader->data.size + reader->line.size;
}

static void empty(Buffer *buffer) {
    if (buffer->size > KEPT_MAX)
        buffer_free(buffer);
    buffer->size = 0;
}

void sse_restart(SseReader *reader) {
    empty(&reader->data);
    empty(&reader->line);
    memcpy(reader->id, reader->last_id, sizeof reader->id);
    reader->started = reader->after_return = reader->other_type = reader->found = false;
}

static void read_retry(SseReader *reader, Bytes value) {
    int64_t ms = 0;
    if (value.size == 0 || value.size > RETRY_DIGITS_MAX)
        return;
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] < '0' || value.data[i] > '9')
            return;
        ms = ms * 10 + (value.data[i] - '0');
    }
    reader->retry_ms = ms;
}

static void read_field(SseReader *reader, Bytes line) {
    const char *colon = memchr(line.data, ':', line.size);
    Bytes name = {line.data, colon ? (size_t)(colon - line.data) : line.size};
    Bytes value = bytes_slice(line, name.size + 1, line.size);
    value = bytes_slice(value, bytes_starts_with(value, " "), value.size);
    if (bytes_is(name, "data")) {
        buffer_append(&reader->data, value);
        buffer_append_byte(&reader->data, '\n');
    } else if (bytes_is(name, "event")) {
        reader->other_type = value.size > 0 && !bytes_is(value, "message");
    } else if (bytes_is(name, "retry")) {
        read_retry(reader, value);
    } else if (bytes_is(name, "id") && !memchr(value.data, '\0', value.size)) {
        size_t size = value.size <= SSE_ID_MAX ? value.size : 0;
        memcpy(reader->id, value.data, size);
        reader->id[size] = '\0';
    }
}

static void end_line(SseReader *reader) {
    Bytes line = buffer_bytes(&reader->line);
    if (!reader->started && bytes_starts_with(line, BYTE_ORDER_MARK))
        line = bytes_slice(line, strlen(BYTE_ORDER_MARK), line.size);
    reader->started = true;
    if (line.size > 0) {
        read_field(reader, line);
    } else {
        memcpy(reader->last_id, reader->id, strlen(reader->id) + 1);
        reader->found = !reader->other_type && bytes_trim(buffer_bytes(&reader->data)).size > 0;
        reader->other_type = false;
        if (reader->found)
            reader->data.data[--reader->data.size] = '\0';
        else
            empty(&reader->data);
    }
    empty(&reader->line);
}

bool sse_take(SseReader *reader, Bytes *piece) {
    if (reader->found)
        empty(&reader->data);
    reader->found = false;
    while (piece->size > 0 && !reader->found) {
        size_t size = 0;
        while (size < piece->size && piece->data[size] != '\n' && piece->data[size] != '\r')
            size++;
        bool ends = size < piece->size,
             second_half = size == 0 && reader->after_return && *piece->data == '\n';
        reader->after_return = ends && piece->data[size] == '\r';
        buffer_append(&reader->line, (Bytes){piece->data, size});
        *piece = bytes_slice(*piece, size + 1, piece->size);
        if (ends && !second_half)
            end_line(reader);
    }
    return reader->found;
}
