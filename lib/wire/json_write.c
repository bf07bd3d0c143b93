/* The writer of json.h. */
#include "lib/wire/json.h"

enum { COMPACT = -1 };

static void start_line(Buffer *out, int depth) {
    if (depth != COMPACT)
        buffer_printf(out, "\n%*s", 2 * depth, "");
}

static void write_value(Buffer *out, const Json *value, int depth);

static void write_container(Buffer *out, const Json *container, int depth) {
    bool object = container->type == JSON_OBJECT;
    int inner = depth == COMPACT ? COMPACT : depth + 1;
    buffer_append_byte(out, object ? '{' : '[');
    for (size_t i = 0; i < container->count && !out->overflowed; i++) {
        if (i > 0)
            buffer_append_byte(out, ',');
        start_line(out, inner);
        if (object) {
            buffer_append_quoted(out, container->items[i].key);
            buffer_append(out, depth == COMPACT ? BYTES(":") : BYTES(": "));
        }
        write_value(out, container->items[i].value, inner);
    }
    if (container->count > 0)
        start_line(out, depth);
    buffer_append_byte(out, object ? '}' : ']');
}

static void write_value(Buffer *out, const Json *value, int depth) {
    switch (json_type(value)) {
    case JSON_ABSENT:
    case JSON_NULL:
        buffer_append(out, BYTES("null"));
        break;
    case JSON_BOOL:
        buffer_append(out, value->truth ? BYTES("true") : BYTES("false"));
        break;
    case JSON_NUMBER:
    case JSON_ENCODED:
        buffer_append(out, value->text);
        break;
    case JSON_STRING:
        buffer_append_quoted(out, value->text);
        break;
    case JSON_ARRAY:
    case JSON_OBJECT:
        write_container(out, value, depth);
        break;
    }
}

void json_write(Buffer *out, const Json *value) {
    write_value(out, value, COMPACT);
}

Bytes json_compact(Arena *arena, const Json *value) {
    Buffer out = buffer_new(SIZE_MAX);
    json_write(&out, value);
    return buffer_take(&out, arena);
}

Bytes json_line(Arena *arena, const Json *value) {
    Buffer out = buffer_new(SIZE_MAX);
    json_write(&out, value);
    buffer_append_byte(&out, '\n');
    return buffer_take(&out, arena);
}

Bytes json_pretty(Arena *arena, const Json *value) {
    Buffer out = buffer_new(SIZE_MAX);
    write_value(&out, value, 0);
    buffer_append_byte(&out, '\n');
    return buffer_take(&out, arena);
}
