/* The Unicode part of text.h, on utf8proc and iconv. */
#include "lib/base/buffer.h"

#include <iconv.h>
#include <string.h>
#include <utf8proc.h>

size_t utf8_decode(Bytes bytes, uint32_t *code_point) {
    utf8proc_int32_t value = 0;
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)bytes.data, (utf8proc_ssize_t)bytes.size, &value);
    if (size <= 0)
        return 0;
    *code_point = (uint32_t)value;
    return (size_t)size;
}

size_t utf8_encode(uint32_t code_point, char encoded[4]) {
    utf8proc_int32_t value = (utf8proc_int32_t)code_point;
    return utf8proc_codepoint_valid(value) ? (size_t)utf8proc_encode_char(value, (uint8_t *)encoded) : 0;
}

static bool continues_character(char byte) {
    return (byte & 0xC0) == 0x80;
}

size_t utf8_length(Bytes bytes) {
    size_t length = 0;
    for (size_t i = 0; i < bytes.size; i++)
        length += !continues_character(bytes.data[i]);
    return length;
}

static size_t valid_prefix(Bytes bytes) {
    size_t at = 0;
    while (at < bytes.size) {
        uint32_t code_point;
        size_t length = (uint8_t)bytes.data[at] < 0x80
                            ? 1
                            : utf8_decode((Bytes){bytes.data + at, bytes.size - at}, &code_point);
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

bool utf8_valid(Bytes bytes) {
    return valid_prefix(bytes) == bytes.size;
}

Bytes utf8_repair(Arena *arena, Bytes bytes) {
    if (utf8_valid(bytes))
        return bytes;
    Buffer repaired = buffer_new(SIZE_MAX);
    while (bytes.size > 0) {
        size_t good = valid_prefix(bytes);
        buffer_append(&repaired, bytes_slice(bytes, 0, good));
        if (good < bytes.size)
            buffer_append(&repaired, BYTES("\xEF\xBF\xBD"));
        bytes = bytes_slice(bytes, good + 1, SIZE_MAX);
    }
    return buffer_take(&repaired, arena);
}

size_t utf8_whole_prefix(Bytes bytes) {
    for (size_t back = 1; back <= 3 && back <= bytes.size; back++) {
        uint8_t lead = (uint8_t)bytes.data[bytes.size - back];
        if (lead >= 0xC2 && lead <= 0xF4 && (size_t)utf8proc_utf8class[lead] > back)
            return bytes.size - back;
        if (!continues_character((char)lead))
            break;
    }
    return bytes.size;
}

static bool is_hidden(uint32_t code_point) {
    static const uint32_t ranges[][2] = {
        {0x0000, 0x001F}, {0x007F, 0x009F}, {0x00AD, 0x00AD}, {0x034F, 0x034F}, {0x061C, 0x061C},
        {0x115F, 0x1160}, {0x180E, 0x180E}, {0x200B, 0x200F}, {0x2028, 0x202E}, {0x2060, 0x206F},
        {0x3164, 0x3164}, {0xFEFF, 0xFEFF}, {0xFFA0, 0xFFA0}, {0xFFF9, 0xFFFB}, {0xE0000, 0xE0FFF},
    };
    for (size_t i = 0; i < COUNT(ranges) && code_point >= ranges[i][0]; i++)
        if (code_point <= ranges[i][1])
            return true;
    return false;
}

char *text_printable(Arena *arena, Bytes bytes) {
    AUTO_BUFFER Buffer shown = buffer_new(SIZE_MAX);
    while (bytes.size > 0) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(bytes, &code_point);
        if (length == 0)
            buffer_printf(&shown, "\\x%02x", (uint8_t)bytes.data[0]);
        else if (!is_hidden(code_point))
            buffer_append(&shown, bytes_slice(bytes, 0, length));
        else if (code_point >= '\t' && code_point <= '\r')
            buffer_printf(&shown, "\\%c", "tnvfr"[code_point - '\t']);
        else
            buffer_printf(&shown, code_point > 0xFFFF ? "\\U%08x" : "\\u%04x", code_point);
        bytes = bytes_slice(bytes, length ? length : 1, SIZE_MAX);
    }
    return text_from(arena, buffer_bytes(&shown));
}

/* The text may be a secret. To wide characters iconv converts with no buffer of its own, and those become
 * UTF-8 in place, so the only copy is the one that is returned. */
static Result from_utf16(Arena *arena, Bytes saved, bool big_endian, Bytes *text) {
    if (saved.size % 2 != 0)
        return fail(REASON_INVALID_REQUEST, "it is UTF-16 that ends inside a character; save it as UTF-8");
    iconv_t converter = iconv_open("WCHAR_T", big_endian ? "UTF-16BE" : "UTF-16LE");
    if ((intptr_t)converter == -1)
        return fail(REASON_INTERNAL, "it is UTF-16, for which the C library has no converter");
    utf8proc_int32_t *wide = NEW_ARRAY(arena, utf8proc_int32_t, saved.size / 2 + 1);
    char *rest = (char *)saved.data, *start = (char *)wide, *end = start;
    size_t room = 2 * saved.size;
    bool valid = iconv(converter, &rest, &saved.size, &end, &room) != SIZE_MAX;
    iconv_close(converter);
    size_t filled = (size_t)(end - start);
    size_t size = valid ? (size_t)utf8proc_reencode(wide, (utf8proc_ssize_t)(filled / sizeof *wide), 0) : 0;
    explicit_bzero(start + size, filled - size);
    *text = (Bytes){start, size};
    return valid ? ok()
                 : fail(REASON_INVALID_REQUEST, "it is UTF-16 with a broken character; save it as UTF-8");
}

Result text_from_saved(Arena *arena, Bytes saved, Bytes *text) {
    bool big_endian = bytes_starts_with(saved, "\xFE\xFF");
    if (big_endian || bytes_starts_with(saved, "\xFF\xFE"))
        return from_utf16(arena, bytes_slice(saved, 2, SIZE_MAX), big_endian, text);
    if (saved.size >= 2 && (saved.data[0] == '\0') != (saved.data[1] == '\0'))
        return from_utf16(arena, saved, saved.data[0] == '\0', text);
    if (bytes_starts_with(saved, "\xEF\xBB\xBF"))
        saved = bytes_slice(saved, 3, SIZE_MAX);
    size_t good = valid_prefix(saved), line = 1;
    if (good == saved.size) {
        *text = saved;
        return ok();
    }
    for (size_t i = 0; i < good; i++)
        line += saved.data[i] == '\n';
    return fail(REASON_INVALID_REQUEST, "line %zu: byte 0x%02x is not UTF-8; save the file as UTF-8", line,
                (uint8_t)saved.data[good]);
}
