#include "cli/readable.h"

#include <string.h>

/* A longer label or cell pushes its neighbours aside, and does not widen the whole column. */
enum { INDENT = 2, WIDTH_MAX = 100 };

static const char *shown(Arena *arena, const Json *text) {
    return text_printable(arena, json_bytes(text));
}

static int width_of(const char *text) {
    size_t width = utf8_length(bytes_of(text));
    return width < WIDTH_MAX ? (int)width : WIDTH_MAX;
}

static void widen(int *width, const char *text) {
    *width = width_of(text) > *width ? width_of(text) : *width;
}

void readable_write_block(Arena *arena, Buffer *out, int indent, Bytes text) {
    for (Bytes line; text.size > 0 && bytes_split(&text, '\n', &line);)
        buffer_printf(out, "%*s| %s\n", indent, "", text_printable(arena, line));
}

static void write_table(Arena *arena, Buffer *out, int indent, const Json *field) {
    const Json *columns = json_get(field, "columns"), *rows = json_get(field, "rows");
    size_t count = json_count(columns);
    int *widths = NEW_ARRAY(arena, int, count);
    Texts cells = {0};
    for (size_t i = 0; i <= json_count(rows); i++)
        for (size_t k = 0; k < count; k++) {
            PUSH(arena, &cells,
                 shown(arena,
                       i == 0 ? json_get(json_at(columns, k), "label") : json_at(json_at(rows, i - 1), k)));
            widen(&widths[k], cells.items[cells.count - 1]);
        }
    for (size_t at = 0; count > 0 && at < cells.count; at++) {
        size_t k = at % count;
        int gap = widths[k] - width_of(cells.items[at]), before = k == 0 ? indent : INDENT;
        bool numeric = json_truth(json_get(json_at(columns, k), "numeric")), last = k + 1 == count;
        buffer_printf(out, "%*s%s%*s%s", before + (numeric ? gap : 0), "", cells.items[at],
                      numeric || last ? 0 : gap, "", last ? "\n" : "");
    }
}

static void write_fields(Arena *arena, Buffer *out, int indent, const Json *fields) {
    int width = 0;
    for (size_t i = 0; i < json_count(fields); i++)
        widen(&width, shown(arena, json_get(json_at(fields, i), "label")));
    for (size_t i = 0; i < json_count(fields); i++) {
        const Json *field = json_at(fields, i);
        const char *label = shown(arena, json_get(field, "label"));
        Bytes value = json_bytes(json_get(field, "value"));
        buffer_printf(out, "%*s%s", indent, "", label);
        if (value.data && !memchr(value.data, '\n', value.size)) {
            buffer_printf(out, "%*s%s\n", width - width_of(label) + INDENT, "", text_printable(arena, value));
            continue;
        }
        buffer_append_byte(out, '\n');
        readable_write_block(arena, out, indent + INDENT, value);
        write_fields(arena, out, indent + INDENT, json_get(field, "fields"));
        write_table(arena, out, indent + INDENT, field);
    }
}

void readable_write(Arena *arena, Buffer *out, const Json *readable) {
    write_fields(arena, out, INDENT, json_get(readable, "totals"));
    write_fields(arena, out, INDENT, json_get(readable, "fields"));
    if (json_truth(json_get(readable, "truncated")))
        buffer_append_text(out, "This is only the start of the request. --exact prints all of it.\n");
}
