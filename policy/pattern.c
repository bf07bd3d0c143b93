#include "policy/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS_FOR_ANY_TEXT = 20000, STEPS_PER_BYTE = 64, HEAP_MAX_KIB = 8192 };

struct Pattern {
    pcre2_code *code;
    const char *source;
    bool refers_back;
};

static void release_code(void *code) {
    pcre2_code_free(code);
}

static Result compile(Arena *arena, Bytes source, uint32_t options, uint32_t extra, const Pattern **pattern) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    options |= PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    pcre2_compile_context *context = extra ? pcre2_compile_context_create(NULL) : NULL;
    if (context)
        pcre2_set_compile_extra_options(context, extra);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source.data, source.size, options, &error, &offset, context);
    pcre2_compile_context_free(context);
    if (!code) {
        PCRE2_UCHAR message[160];
        pcre2_get_error_message(error, message, sizeof message);
        return fail(REASON_INVALID_REQUEST, "not a regular expression: %s, after %zu characters",
                    (const char *)message, (size_t)offset);
    }
    arena_defer(arena, release_code, code);
    size_t size = 0;
    pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
    arena_keep(arena, NULL, size); /* counted, since a short pattern's code may be long */
    uint32_t references = 0;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &references);
    Pattern *made = NEW(arena, Pattern);
    *made = (Pattern){.code = code, .source = text_from(arena, source), .refers_back = references > 0};
    *pattern = made;
    return ok();
}

Result pattern_compile(Arena *arena, Bytes source, const Pattern **pattern) {
    if (source.size > PATTERN_BYTES_MAX)
        return fail(REASON_TOO_LARGE, "a pattern may have %d bytes; split it between rules",
                    PATTERN_BYTES_MAX);
    /* A line break in a value must neither satisfy `$` nor stop `.`. */
    TRY(compile(arena, source, PCRE2_DOTALL, 0, pattern));
    if ((*pattern)->refers_back)
        return fail(REASON_INVALID_REQUEST,
                    "back references have no bounded cost; write the pattern without");
    return ok();
}

Result pattern_compile_for_schema(Arena *arena, Bytes source, bool ecma, const Pattern **pattern) {
    uint32_t options = ecma ? PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF : 0;
    return compile(arena, source, options | PCRE2_ALT_BSUX, ecma ? PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES : 0,
                   pattern);
}

typedef struct {
    const Pattern *pattern;
    size_t position;
    int64_t steps_left;
} Meter;

/* PCRE2's own match limit starts again at each position and overlooks the scanning within one item, so the
 * work is metered here: before each item, by the distance moved and by what a counted repeat may read. */
static int charge(pcre2_callout_block *at, void *context) {
    Meter *meter = context;
    meter->steps_left -= 1 + llabs((long long)at->current_position - (long long)meter->position);
    meter->position = at->current_position;
    const char *repeat = memrchr(meter->pattern->source + at->pattern_position, '{', at->next_item_length);
    if (repeat)
        meter->steps_left -= (int64_t)(strtoul(repeat + 1, NULL, 10) % 65536 / 8);
    /* A back reference may read as much as any group holds, and then fail without moving. */
    for (size_t i = 1; meter->pattern->refers_back && i < at->capture_top; i++)
        meter->steps_left -= 1 + (int64_t)(at->offset_vector[2 * i + 1] - at->offset_vector[2 * i]) / 8;
    return meter->steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

Truth pattern_search(const Pattern *pattern, Bytes text, int64_t *steps_left) {
    int64_t allowance = STEPS_FOR_ANY_TEXT + STEPS_PER_BYTE * (int64_t)text.size;
    if (allowance > *steps_left)
        allowance = *steps_left;
    Meter meter = {pattern, 0, allowance};
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int found = PCRE2_ERROR_NOMEMORY;
    if (context && match) {
        pcre2_set_callout(context, charge, &meter);
        pcre2_set_heap_limit(context, HEAP_MAX_KIB);
        found = pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.size, 0, 0, match, context);
    }
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    *steps_left -= allowance - meter.steps_left;
    if (found == PCRE2_ERROR_NOMATCH)
        return TRUTH_NO;
    return found >= 0 ? TRUTH_YES : TRUTH_MAYBE;
}

bool glob_is_literal(const char *glob) {
    return !strpbrk(glob, "*?");
}

/* The places in a glob that the text so far could have led to. Tracking all at once needs no backtracking. */
typedef struct {
    uint16_t items[PATTERN_BYTES_MAX + 1];
    size_t count;
    uint64_t present[PATTERN_BYTES_MAX / 64 + 1];
} Places;

static void places_clear(Places *places) {
    places->count = 0;
    memset(places->present, 0, sizeof places->present);
}

/* Adds `at` and what lies past the stars that follow. With `arriving`, nothing has been given to them yet. */
static void places_add(Places *places, const char *glob, size_t at, bool arriving) {
    for (;; arriving = true) {
        uint64_t bit = UINT64_C(1) << (at % 64);
        if (!(places->present[at / 64] & bit))
            places->items[places->count++] = (uint16_t)at;
        places->present[at / 64] |= bit;
        size_t stars = strspn(glob + at, "*");
        if (stars == 0)
            return;
        if (arriving && stars > 1 && glob[at + stars] == '/')
            places_add(places, glob, at + stars++, false);
        at += stars;
    }
}

static void places_step(const Places *now, Places *next, const char *glob, Bytes character) {
    places_clear(next);
    bool slash = character.data[0] == '/';
    for (size_t i = 0; i < now->count; i++) {
        size_t at = now->items[i];
        if (glob[at] == '*' && (!slash || glob[at + 1] == '*'))
            places_add(next, glob, at, false);
        else if (glob[at] == '?' && !slash)
            places_add(next, glob, at + 1, true);
        else if (glob[at] && strncmp(glob + at, character.data, character.size) == 0)
            places_add(next, glob, at + character.size, true);
    }
}

/* Whether the text ends in the glob's last plain characters, which settles most misses at once. */
static bool ends_alike(const char *glob, Bytes text) {
    for (size_t at = strlen(glob); at > 0 && !strchr("*?/", glob[at - 1]); at--)
        if (text.size == 0 || text.data[--text.size] != glob[at - 1])
            return false;
    return true;
}

bool glob_matches(const char *glob, Bytes text) {
    size_t literal = strcspn(glob, "*?");
    if (text.size < literal || memcmp(glob, text.data, literal) != 0)
        return false;
    if (!glob[literal])
        return text.size == literal;
    if (!ends_alike(glob, text))
        return false;
    Places places[2];
    Places *now = &places[0];
    places_clear(now);
    places_add(now, glob, literal, true);
    for (size_t at = literal; at < text.size && now->count;) {
        uint32_t unused = 0;
        size_t size = utf8_decode(bytes_slice(text, at, 4), &unused);
        Bytes character = {text.data + at, size ? size : 1};
        Places *next = &places[now == &places[0]];
        places_step(now, next, glob, character);
        now = next;
        at += character.size;
    }
    size_t end = strlen(glob);
    return (now->present[end / 64] >> (end % 64)) & 1;
}
