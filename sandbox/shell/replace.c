#include "sandbox/shell/replace.h"

#include "sandbox/shell/lines.h"

#include <inttypes.h>
#include <string.h>

#define NOWHERE SIZE_MAX

static size_t find(Bytes text, size_t from, Bytes part) {
    const char *found = memmem(text.data + from, text.size - from, part.data, part.size);
    return found ? (size_t)(found - text.data) : NOWHERE;
}

static int64_t line_of(Bytes text, size_t offset) {
    return lines_ended(bytes_slice(text, 0, offset)) + 1;
}

static bool is_bare_lf(Bytes text, size_t at) {
    return text.data[at] == '\n' && (at == 0 || text.data[at - 1] != '\r');
}

static bool means_crlf(Bytes text, Bytes old_text) {
    if (bytes_contains(old_text, BYTES("\r")) || !bytes_contains(text, BYTES("\r\n")))
        return false;
    for (size_t at = 0; at < text.size; at++)
        if (is_bare_lf(text, at))
            return !bytes_contains(text, old_text);
    return true;
}

static Bytes with_crlf(Arena *arena, Bytes text) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (size_t at = 0; at < text.size; at++)
        buffer_append(&out, is_bare_lf(text, at) ? BYTES("\r\n") : bytes_slice(text, at, 1));
    return buffer_take(&out, arena);
}

/* Keeps the line ends, so that a place in it is on the same line as in the text. */
static Bytes without_blanks(Arena *arena, Bytes text) {
    char *kept = arena_alloc(arena, text.size + 1, 1);
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++)
        if (text.data[at] != ' ' && text.data[at] != '\t' && text.data[at] != '\r')
            kept[size++] = text.data[at];
    return (Bytes){kept, size};
}

static bool is_ascii(Bytes text) {
    for (size_t at = 0; at < text.size; at++)
        if (text.data[at] & 0x80)
            return false;
    return true;
}

static Result explain_absence(Arena *arena, Bytes text, Bytes old_text) {
    if (!is_ascii(old_text) && !utf8_valid(text))
        return fail(REASON_INVALID_REQUEST,
                    "old is not in the file, which is not UTF-8; choose a piece that is plain ASCII");
    Bytes loose_text = without_blanks(arena, text), loose_old = bytes_trim(without_blanks(arena, old_text));
    size_t at = loose_old.size > 0 ? find(loose_text, 0, loose_old) : NOWHERE;
    if (at != NOWHERE)
        return fail(REASON_INVALID_REQUEST,
                    "old is not in the file, but line %" PRId64 " starts the same text with other spaces, "
                    "tabs or line ends; read from that line and copy it exactly",
                    line_of(loose_text, at));
    Bytes first_line = {0};
    bytes_split(&loose_old, '\n', &first_line);
    at = first_line.size > 0 ? find(loose_text, 0, first_line) : NOWHERE;
    if (at != NOWHERE)
        return fail(REASON_INVALID_REQUEST,
                    "old is not in the file, though its first line is at line %" PRId64
                    "; read from that line and copy it exactly",
                    line_of(loose_text, at));
    return fail(REASON_INVALID_REQUEST, "old is not in the file; read the file again and copy it exactly");
}

static Result replace(Bytes text, Replacement edit, Buffer *out) {
    AUTO_ARENA Arena *arena = arena_new();
    if (means_crlf(text, edit.old_text))
        edit = (Replacement){with_crlf(arena, edit.old_text), with_crlf(arena, edit.new_text), edit.all};
    size_t at = find(text, 0, edit.old_text);
    if (at == NOWHERE)
        return explain_absence(arena, text, edit.old_text);
    size_t second = edit.all ? NOWHERE : find(text, at + 1, edit.old_text);
    if (second != NOWHERE)
        return fail(REASON_INVALID_REQUEST,
                    "old is in the file more than once, first at lines %" PRId64 " and %" PRId64
                    "; add the text around it until it is unique, or set all to replace every one",
                    line_of(text, at), line_of(text, second));
    if (is_ascii(edit.old_text) && !is_ascii(edit.new_text) && !utf8_valid(text))
        return fail(REASON_INVALID_REQUEST, "the file is not UTF-8, so new would mix two encodings in it; "
                                            "keep to ASCII, or change the file with a program");
    size_t done = 0;
    for (; at != NOWHERE && !out->overflowed; at = find(text, done, edit.old_text)) {
        buffer_append(out, bytes_slice(text, done, at - done));
        buffer_append(out, edit.new_text);
        done = at + edit.old_text.size;
    }
    buffer_append(out, bytes_slice(text, done, text.size));
    return buffer_check(out, "the edited file");
}

Result replace_in_order(Arena *arena, Bytes text, const Replacement *edits, size_t count, Bytes *result) {
    if (bytes_starts_with(text, "\xff\xfe") || bytes_starts_with(text, "\xfe\xff"))
        return fail(REASON_INVALID_REQUEST, "The file is UTF-16; change it with a program.");
    AUTO_BUFFER Buffer edited = buffer_new(REPLACE_TEXT_MAX);
    for (size_t i = 0; i < count; i++) {
        Buffer next = buffer_new(REPLACE_TEXT_MAX);
        Result made = replace(i == 0 ? text : buffer_bytes(&edited), edits[i], &next);
        buffer_free(&edited);
        edited = next;
        TRY(in_context(made, "Nothing was changed. edits[%zu]%s", i, i ? ", after those before it" : ""));
    }
    *result = buffer_take(&edited, arena);
    return ok();
}
