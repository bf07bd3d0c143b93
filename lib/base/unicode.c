/* The UTF-8 part of text.h. */
#include "lib/base/buffer.h"

static size_t sequence_length(uint8_t lead) {
    if (lead < 0x80)
        return 1;
    if (lead < 0xC2 || lead > 0xF4)
        return 0;
    return 2 + (size_t)(lead >= 0xE0) + (size_t)(lead >= 0xF0);
}

size_t utf8_decode(Bytes bytes, uint32_t *code_point) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t length = bytes.size > 0 ? sequence_length(data[0]) : 0;
    if (length == 0 || length > bytes.size)
        return 0;
    uint32_t value = length == 1 ? data[0] : data[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((data[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (data[i] & 0x3FU);
    }
    if (value < lowest[length] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *code_point = value;
    return length;
}

size_t utf8_encode(uint32_t code_point, char encoded[4]) {
    static const uint8_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point <= 0xDFFF))
        return 0;
    size_t length =
        1 + (size_t)(code_point >= 0x80) + (size_t)(code_point >= 0x800) + (size_t)(code_point >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        encoded[i] = (char)(0x80 | (code_point & 0x3F));
    encoded[0] = (char)(leads[length] | code_point);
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
        uint8_t byte = (uint8_t)bytes.data[bytes.size - back];
        if ((byte & 0xC0) != 0x80)
            return sequence_length(byte) > back ? bytes.size - back : bytes.size;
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

static uint32_t utf16_unit(Bytes bytes, size_t at, bool big_endian) {
    const uint8_t *unit = (const uint8_t *)bytes.data + at;
    return (uint32_t)unit[big_endian ? 0 : 1] << 8 | unit[big_endian ? 1 : 0];
}

static Result from_utf16(Arena *arena, Bytes saved, bool big_endian, Bytes *text) {
    if (saved.size % 2 != 0)
        return fail(REASON_INVALID_REQUEST, "it is UTF-16 that ends inside a character; save it as UTF-8");
    char *converted = arena_alloc(arena, saved.size / 2 + 1, 3);
    size_t size = 0;
    for (size_t at = 0; at < saved.size; at += 2) {
        uint32_t code_point = utf16_unit(saved, at, big_endian);
        uint32_t low = at + 2 < saved.size ? utf16_unit(saved, at + 2, big_endian) : 0;
        if ((code_point & 0xFC00) == 0xD800 && (low & 0xFC00) == 0xDC00) {
            code_point = 0x10000 + ((code_point & 0x3FF) << 10 | (low & 0x3FF));
            at += 2;
        }
        size_t length = utf8_encode(code_point, converted + size);
        if (length == 0)
            return fail(REASON_INVALID_REQUEST, "it is UTF-16 with a broken character; save it as UTF-8");
        size += length;
    }
    *text = (Bytes){converted, size};
    return ok();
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
