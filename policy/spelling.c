#include "policy/spelling.h"

#include "lib/base/buffer.h"

#include <ctype.h>
#include <idn2.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define NFC (UTF8PROC_STABLE | UTF8PROC_COMPOSE)

enum {
    FIRST_UNSTABLE_BYTE = 0xCC, /* starts U+0300; no earlier character changes, or joins the one before it */
    MARKS_IN_A_ROW_MAX = 30, /* Unicode's limit for "stream-safe" text; sorting more takes quadratic time */
    STEPS_PER_RUN = 8,
    STEPS_PER_BYTE = 2,
};

static bool is_mark(uint32_t code_point) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code_point);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC;
}

/* The stroke that makes ≠ of =, and the twins of ; ` and K. */
static bool misleads(uint32_t code_point) {
    return code_point == 0x0338 || code_point == 0x037E || code_point == 0x1FEF || code_point == 0x212A;
}

/* Whether composing leaves the character as it is, and cannot join it to the one before. */
static bool is_stable(uint32_t code_point) {
    bool hangul_letter = code_point >= 0x1160 && code_point <= 0x11FF;
    if (code_point > 0xFFFF || hangul_letter || is_mark(code_point))
        return false;
    utf8proc_int32_t character = (utf8proc_int32_t)code_point, parts[8];
    if (utf8proc_get_property(character)->decomp_seqindex == UINT16_MAX)
        return true;
    utf8proc_ssize_t count = utf8proc_decompose_char(character, parts, COUNT(parts), NFC, NULL);
    return count > 0 && (size_t)count <= COUNT(parts) && utf8proc_normalize_utf32(parts, count, NFC) == 1 &&
           parts[0] == character;
}

/* Unstable characters in a row, with the character before them. Composing never reaches beyond such a run. */
typedef struct {
    size_t start, end;
    bool too_many_marks;
    bool misleading;
} UnstableRun;

/* The size of the character at `at` if it is unstable, else 0. */
static size_t unstable_size(Bytes text, size_t at, uint32_t *code_point) {
    if (at == text.size || (unsigned char)text.data[at] < FIRST_UNSTABLE_BYTE)
        return 0;
    size_t size = utf8_decode(bytes_slice(text, at, 4), code_point);
    return size && !is_stable(*code_point) ? size : 0;
}

static bool next_run(Bytes text, size_t from, UnstableRun *run) {
    uint32_t code_point = 0;
    size_t first = from;
    while (first < text.size && !unstable_size(text, first, &code_point))
        first++;
    if (first == text.size)
        return false;
    *run = (UnstableRun){first, first};
    for (size_t size = 1; size <= 3 && from + size <= first; size++)
        if (utf8_decode(bytes_slice(text, first - size, size), &code_point) == size)
            run->start = first - size;
    for (size_t marks = 0, size = 0; (size = unstable_size(text, run->end, &code_point)) > 0;
         run->end += size) {
        marks = is_mark(code_point) ? marks + 1 : 0;
        run->too_many_marks |= marks > MARKS_IN_A_ROW_MAX;
        run->misleading |= misleads(code_point);
    }
    return true;
}

Spelling spelling_of(Arena *arena, Bytes written, int64_t *steps_left) {
    Spelling spelling = {written, written};
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    size_t copied = 0;
    for (UnstableRun run = {0}; next_run(written, run.end, &run);) {
        Bytes part = bytes_slice(written, run.start, run.end - run.start);
        *steps_left -= STEPS_PER_RUN + STEPS_PER_BYTE * (int64_t)part.size;
        if (run.too_many_marks || *steps_left < 0)
            return (Spelling){written};
        utf8proc_uint8_t *mapped = NULL;
        utf8proc_ssize_t size =
            utf8proc_map((const utf8proc_uint8_t *)part.data, (utf8proc_ssize_t)part.size, &mapped, NFC);
        if (size < 0)
            return (Spelling){written};
        Bytes composed = {(const char *)mapped, (size_t)size};
        if (!bytes_equal(composed, part)) {
            buffer_append(&out, bytes_slice(written, copied, run.start - copied));
            buffer_append(&out, composed);
            copied = run.end;
            spelling.misleading |= run.misleading;
        }
        free(mapped);
    }
    if (copied > 0) {
        buffer_append(&out, bytes_slice(written, copied, SIZE_MAX));
        spelling.composed = bytes_copy(arena, buffer_bytes(&out));
    }
    return spelling;
}

bool spelling_differs(Spelling spelling) {
    return spelling.composed.data != spelling.written.data;
}

Bytes spelling_compose(Arena *arena, Bytes text) {
    Spelling spelling = spelling_of(arena, text, &(int64_t){INT64_MAX});
    return spelling.composed.data ? spelling.composed : text;
}

const char *spelling_compose_text(Arena *arena, const char *text) {
    return text ? spelling_compose(arena, bytes_of(text)).data : NULL;
}

bool spelling_may_vary(Bytes text) {
    return next_run(text, 0, &(UnstableRun){0});
}

Truth spelling_is(Spelling spelling, Bytes wanted) {
    if (bytes_equal(wanted, spelling.written))
        return TRUTH_YES;
    if (spelling.written.size > SPELLING_SHRINKS_AT_MOST * wanted.size)
        return TRUTH_NO;
    if (!spelling.composed.data)
        return TRUTH_MAYBE;
    if (!bytes_equal(wanted, spelling.composed))
        return TRUTH_NO;
    return spelling.misleading ? TRUTH_MAYBE : TRUTH_YES;
}

Truth spelling_equals(Bytes wanted, Bytes written, int64_t *steps_left) {
    if (written.size > SPELLING_SHRINKS_AT_MOST * wanted.size || !spelling_may_vary(written))
        return bytes_equal(wanted, written) ? TRUTH_YES : TRUTH_NO;
    AUTO_ARENA Arena *arena = arena_new();
    return spelling_is(spelling_of(arena, written, steps_left), wanted);
}

/* Through upper case, so that the long s and the final sigma meet their usual forms. A byte that is not UTF-8
 * gives a negative number of its own. */
static int32_t take_folded(Bytes text, size_t *at) {
    unsigned char first = (unsigned char)text.data[*at];
    uint32_t code_point = 0;
    size_t size = first < 0x80 ? 0 : utf8_decode(bytes_slice(text, *at, 4), &code_point);
    *at += size ? size : 1;
    if (size)
        return utf8proc_tolower(utf8proc_toupper((utf8proc_int32_t)code_point));
    return first < 0x80 ? tolower(first) : -first;
}

bool spelling_starts_in_any_case(Bytes text, Bytes name, size_t *size) {
    *size = 0;
    for (size_t at = 0; at < name.size;)
        if (*size == text.size || take_folded(text, size) != take_folded(name, &at))
            return false;
    return true;
}

const char *spelling_fold(Arena *arena, const char *text) {
    Bytes composed = spelling_compose(arena, bytes_of(text));
    char *folded = NEW_ARRAY(arena, char, 4 * composed.size + 1), *end = folded;
    for (size_t at = 0; at < composed.size;) {
        int32_t character = take_folded(composed, &at);
        if (character < 0)
            *end++ = (char)-character;
        else
            end += utf8_encode((uint32_t)character, end);
    }
    return folded;
}

bool spelling_is_ascii(const char *text) {
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

const char *spelling_of_host(Arena *arena, const char *written) {
    Texts parts = {0};
    for (const char *at = text_lower(arena, written); *at; at += *at == '.') {
        const char *part = text_before(arena, at, ".");
        at += strlen(part);
        char *encoded = NULL;
        if (!spelling_is_ascii(part) && glob_is_literal(part) &&
            idn2_to_ascii_8z(part, &encoded, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) == IDN2_OK)
            part = text_copy(arena, encoded);
        idn2_free(encoded);
        PUSH(arena, &parts, part);
    }
    return texts_join(arena, parts, ".");
}
