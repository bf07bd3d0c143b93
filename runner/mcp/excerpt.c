#include "runner/mcp/excerpt.h"

#include "lib/base/buffer.h"

#include <string.h>

static int64_t cost_of(char byte) {
    if (byte == '\n' || byte == '\r' || byte == '\t' || byte == '"' || byte == '\\')
        return 2;
    return (unsigned char)byte < ' ' ? 6 : 1;
}

int64_t excerpt_cost(Bytes text) {
    int64_t cost = 0;
    for (size_t i = 0; i < text.size; i++)
        cost += cost_of(text.data[i]);
    return cost;
}

Bytes excerpt_head(Bytes text, int64_t room) {
    size_t size = 0;
    while (size < text.size && (room -= cost_of(text.data[size])) >= 0)
        size++;
    if (size == text.size)
        return text;
    const char *line_end = memrchr(text.data + size / 2, '\n', size - size / 2);
    Bytes head = {text.data, line_end ? (size_t)(line_end + 1 - text.data) : size};
    return bytes_slice(head, 0, utf8_whole_prefix(head));
}

Bytes excerpt_tail(Bytes text, int64_t room) {
    size_t start = text.size;
    while (start > 0 && (room -= cost_of(text.data[start - 1])) >= 0)
        start--;
    if (start == 0)
        return text;
    const char *line_end = memchr(text.data + start, '\n', (text.size - start) / 2);
    if (line_end)
        start = (size_t)(line_end + 1 - text.data);
    while (start < text.size && (text.data[start] & 0xc0) == 0x80)
        start++;
    return bytes_slice(text, start, text.size);
}

Bytes excerpt_ends(Arena *arena, Bytes text, int64_t room, size_t *head_size) {
    Bytes head = excerpt_head(text, room / 2), tail = excerpt_tail(text, room / 2);
    AUTO_BUFFER Buffer ends = buffer_new(BUFFER_ROOMY);
    buffer_append(&ends, head);
    buffer_printf(&ends, "\n[... %zu bytes left out ...]\n", text.size - head.size - tail.size);
    buffer_append(&ends, tail);
    *head_size = head.size;
    return buffer_take(&ends, arena);
}
