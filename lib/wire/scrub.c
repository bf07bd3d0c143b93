#include "lib/wire/scrub.h"

#include <ctype.h>
#include <string.h>

/* A secret that a vendor cut short is taken out too, if this much of it is there. */
#define TELLING_PREFIX 24
#define ENCODED_MIN 5
#define CUT_OFF SIZE_MAX

typedef struct {
    Bytes folded;
    bool wraps;     /* base64, which may be broken into lines */
    bool ambiguous; /* it holds what starts an escape */
} Needle;

struct Scrubber {
    Arena *arena;
    LIST(Needle) needles;
    bool starts[256];
};

static void wipe(void *text) {
    explicit_bzero(text, strlen(text));
}

const char *wiped_later(Arena *arena, const char *text) {
    arena_defer(arena, wipe, (void *)text);
    return text;
}

/* Makes one of both letter cases, both base64 alphabets, and a space and a form's '+'. */
static char fold(char byte) {
    if (byte >= 'A' && byte <= 'Z')
        return (char)(byte + 'a' - 'A');
    return (char)(byte == '-' || byte == ' ' ? '+' : byte == '_' ? '/' : byte);
}

static bool starts_escape(char byte) {
    return byte == '%' || byte == '\\' || byte == '&';
}

Scrubber *scrubber_new(Arena *arena) {
    Scrubber *scrubber = NEW(arena, Scrubber);
    scrubber->arena = arena;
    return scrubber;
}

static void add_needle(Scrubber *scrubber, Bytes text, bool wraps) {
    char *folded = (char *)wiped_later(scrubber->arena, text_from(scrubber->arena, text));
    Needle needle = {{folded, text.size}, wraps, false};
    for (size_t i = 0; i < text.size; i++) {
        folded[i] = fold(folded[i]);
        needle.ambiguous |= starts_escape(folded[i]);
    }
    PUSH(scrubber->arena, &scrubber->needles, needle);
    /* Every byte that could fold to the first, or start an escape. */
    const char candidates[] = {folded[0], (char)(folded[0] + 'A' - 'a'), '-', ' ', '_', '%', '\\', '&'};
    for (size_t i = 0; i < COUNT(candidates); i++)
        scrubber->starts[(uint8_t)candidates[i]] |=
            fold(candidates[i]) == folded[0] || starts_escape(candidates[i]);
}

void scrubber_add(Scrubber *scrubber, Bytes secret) {
    Arena *arena = scrubber->arena;
    if (secret.size == 0)
        return;
    add_needle(scrubber, secret, false);
    if (2 * secret.size >= ENCODED_MIN)
        add_needle(scrubber, bytes_of(wiped_later(arena, hex_encode(arena, secret))), false);
    /* Inside a longer text's base64, a secret decides the characters whose six bits are all its own. */
    const char *shifted = wiped_later(arena, text_format(arena, "..%.*s", BYTES_FORMAT(secret)));
    for (size_t shift = 0; shift < 3; shift++) {
        Bytes encoded = bytes_of(wiped_later(arena, base64_encode(arena, bytes_of(shifted + 2 - shift))));
        size_t first = (shift * 8 + 5) / 6, end = (shift + secret.size) * 8 / 6;
        if (end < first + ENCODED_MIN)
            continue;
        add_needle(scrubber, bytes_slice(encoded, first, end - first), true);
        add_needle(scrubber, bytes_slice(encoded, first, encoded.size), true);
    }
}

/* What some bytes of text stand for. */
typedef struct {
    size_t width; /* 0 if it is no escape; CUT_OFF if that cannot be told yet */
    char bytes[4];
    size_t size;
} Unit;

static Unit read_number(Bytes text, size_t at, uint32_t base, size_t digits_max, bool until_semicolon,
                        uint32_t *value) {
    *value = 0;
    for (size_t digits = 0;; digits++, at++) {
        if (digits == digits_max && !until_semicolon)
            return (Unit){.width = at};
        if (at == text.size)
            return (Unit){.width = CUT_OFF};
        int byte = tolower((unsigned char)text.data[at]);
        if (until_semicolon && byte == ';' && digits > 0)
            return (Unit){.width = at + 1};
        if (digits == digits_max || !(base == 16 ? isxdigit(byte) : isdigit(byte)))
            return (Unit){0};
        *value = *value * base + (uint32_t)(isdigit(byte) ? byte - '0' : byte - 'a' + 10);
    }
}

static Unit as_character(Unit unit, uint32_t code_point) {
    if (unit.width == 0 || unit.width == CUT_OFF)
        return unit;
    if (code_point > 0x10ffff || (code_point >= 0xd800 && code_point < 0xe000))
        return (Unit){0};
    unit.size = utf8_encode(code_point, unit.bytes);
    return unit;
}

static Unit read_percent(Bytes text, bool twice) {
    uint32_t value, inner;
    Unit unit = read_number(text, 1, 16, 2, false, &value);
    Unit again =
        twice && unit.width == 3 && value == '%' ? read_number(text, 3, 16, 2, false, &inner) : (Unit){0};
    if (again.width)
        return (Unit){again.width, {(char)inner}, 1};
    return (Unit){unit.width, {(char)value}, 1};
}

/* JSON inside JSON doubles each backslash, so `twice` takes a run of them as one. */
static Unit read_backslash(Bytes text, bool twice) {
    static const char names[] = "\"/\\'nrt", meanings[] = "\"/\\'\n\r\t";
    size_t at = 1;
    while (twice && at < text.size && at < 4 && text.data[at] == '\\')
        at++;
    if (at == text.size)
        return (Unit){.width = CUT_OFF};
    uint32_t value;
    if (text.data[at] == 'u' || text.data[at] == 'x') {
        Unit unit = read_number(text, at + 1, 16, text.data[at] == 'u' ? 4 : 2, false, &value);
        return as_character(unit, value);
    }
    const char *name = text.data[at] ? strchr(names, text.data[at]) : NULL;
    return name ? (Unit){at + 1, {meanings[name - names]}, 1} : (Unit){0};
}

static Unit read_entity(Bytes text) {
    static const char *const names[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};
    for (size_t i = 0; i < COUNT(names); i++) {
        size_t size = strlen(names[i]);
        if (memcmp(text.data, names[i], size < text.size ? size : text.size) == 0)
            return (Unit){size <= text.size ? size : CUT_OFF, {"&<>\"'"[i]}, 1};
    }
    if (text.data[1] != '#')
        return (Unit){0};
    uint32_t value;
    bool hex = text.size > 2 && tolower((unsigned char)text.data[2]) == 'x';
    Unit unit = read_number(text, hex ? 3 : 2, hex ? 16 : 10, 7, true, &value);
    return as_character(unit, value);
}

typedef enum { ESCAPED_TWICE, ESCAPED_ONCE, LITERAL_FIRST } Reading;

static Unit read_unit(Bytes text, Reading reading, char wanted, bool last) {
    Unit unit = {0};
    char byte = text.data[0];
    if (starts_escape(byte) && !(reading == LITERAL_FIRST && byte == wanted))
        unit = byte == '%'    ? read_percent(text, reading == ESCAPED_TWICE)
               : byte == '\\' ? read_backslash(text, reading == ESCAPED_TWICE)
                              : read_entity(text);
    return unit.width == 0 || (unit.width == CUT_OFF && last) ? (Unit){1, {byte}, 1} : unit;
}

/* How much of the text's start is the needle: 0 for none, CUT_OFF if more text is needed to tell. */
static size_t match(const Needle *needle, Bytes text, Reading reading, bool last) {
    size_t matched = 0, end = 0;
    char skipped = 'x';
    for (size_t at = 0; matched < needle->folded.size;) {
        if (at == text.size && last)
            break;
        if (at == text.size)
            return CUT_OFF;
        Unit unit =
            read_unit((Bytes){text.data + at, text.size - at}, reading, needle->folded.data[matched], last);
        if (unit.width == CUT_OFF)
            return CUT_OFF;
        size_t same = 0;
        while (same < unit.size && matched + same < needle->folded.size &&
               fold(unit.bytes[same]) == needle->folded.data[matched + same])
            same++;
        at += unit.width;
        if (same == unit.size) {
            matched += same;
            end = at;
            skipped = 'x';
            continue;
        }
        /* UTF-16 puts a NUL between letters. */
        char byte = unit.bytes[0];
        bool breaks_line =
            (byte == '\r' && skipped == 'x') || (byte == '\n' && (skipped == 'x' || skipped == '\r'));
        if (matched == 0 || !((needle->wraps && breaks_line) || (byte == '\0' && skipped == 'x')))
            break;
        skipped = byte;
    }
    return matched == needle->folded.size || matched >= TELLING_PREFIX ? end : 0;
}

static size_t longest_match(const Scrubber *scrubber, Bytes text, bool last) {
    size_t longest = 0;
    char first = fold(text.data[0]);
    /* Most places are ruled out by two plain bytes. */
    bool plain =
        !starts_escape(first) && text.size > 1 && text.data[1] >= ' ' && !starts_escape(text.data[1]);
    for (size_t i = 0; i < scrubber->needles.count; i++) {
        const Needle *needle = &scrubber->needles.items[i];
        if (needle->folded.data[0] != first && !starts_escape(first))
            continue;
        if (plain && needle->folded.size > 1 && needle->folded.data[1] != fold(text.data[1]))
            continue;
        for (Reading reading = ESCAPED_TWICE; reading <= (needle->ambiguous ? LITERAL_FIRST : ESCAPED_TWICE);
             reading++) {
            size_t size = match(needle, text, reading, last);
            longest = size > longest ? size : longest;
        }
    }
    return longest;
}

typedef struct {
    size_t count;
    size_t copied;  /* where the last secret ends */
    size_t settled; /* where the certain part ends */
} Replaced;

/* Appends all up to the last secret. */
static Replaced replace(const Scrubber *scrubber, Bytes text, bool last, Buffer *out) {
    size_t count = 0, copied = 0, at = 0;
    while (at < text.size) {
        size_t size = scrubber->starts[(unsigned char)text.data[at]]
                          ? longest_match(scrubber, (Bytes){text.data + at, text.size - at}, last)
                          : 0;
        if (size == CUT_OFF)
            break;
        if (size > 0) {
            buffer_append(out, bytes_slice(text, copied, at - copied));
            buffer_append_text(out, SCRUBBED);
            copied = at + size;
            count++;
        }
        at += size > 0 ? size : 1;
    }
    return (Replaced){count, copied, at};
}

size_t scrub_some(const Scrubber *scrubber, Bytes text, bool last, Buffer *out) {
    Replaced done = replace(scrubber, text, last, out);
    buffer_append(out, bytes_slice(text, done.copied, done.settled - done.copied));
    return done.settled;
}

size_t scrub_into(const Scrubber *scrubber, Bytes text, Buffer *out) {
    Replaced done = replace(scrubber, text, true, out);
    if (done.count > 0)
        buffer_append(out, bytes_slice(text, done.copied, text.size));
    return done.count;
}

Bytes scrub_text(Arena *arena, const Scrubber *scrubber, Bytes text) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    return scrub_into(scrubber, text, &out) > 0 ? buffer_take(&out, arena) : text;
}

void scrub_json(Arena *arena, const Scrubber *scrubber, Json *value) {
    if (scrubber->needles.count == 0)
        return;
    if (value->type == JSON_STRING || value->type == JSON_NUMBER) {
        Bytes text = scrub_text(arena, scrubber, value->text);
        if (text.data != value->text.data)
            *value = (Json){.type = JSON_STRING, .text = text};
    }
    for (size_t i = 0; i < json_count(value); i++) {
        JsonMember *member = &value->items[i];
        Bytes key = scrub_text(arena, scrubber, member->key);
        /* Two names may become the same, and no object may repeat one. */
        if (key.data != member->key.data)
            member->key = bytes_of(text_format(arena, "%s#%zu", key.data, i + 1));
        scrub_json(arena, scrubber, member->value);
    }
}
