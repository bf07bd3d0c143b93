#include "lib/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Bytes bytes_of(const char *text) {
    return (Bytes){text, text ? strlen(text) : 0};
}

Bytes bytes_copy(Arena *arena, Bytes bytes) {
    return bytes.data ? (Bytes){text_from(arena, bytes), bytes.size} : bytes;
}

Bytes bytes_slice(Bytes bytes, size_t offset, size_t size) {
    if (!bytes.data)
        return bytes;
    if (offset > bytes.size)
        offset = bytes.size;
    size_t left = bytes.size - offset;
    return (Bytes){bytes.data + offset, size < left ? size : left};
}

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

Bytes bytes_trim(Bytes bytes) {
    while (bytes.size > 0 && is_space(bytes.data[0]))
        bytes = (Bytes){bytes.data + 1, bytes.size - 1};
    while (bytes.size > 0 && is_space(bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

bool bytes_equal(Bytes left, Bytes right) {
    return left.size == right.size && (left.size == 0 || memcmp(left.data, right.data, left.size) == 0);
}

bool bytes_is(Bytes bytes, const char *text) {
    return bytes.data && text && bytes_equal(bytes, bytes_of(text));
}

bool bytes_is_any_case(Bytes bytes, const char *text) {
    return bytes.data && bytes.size == strlen(text) && strncasecmp(bytes.data, text, bytes.size) == 0;
}

bool bytes_starts_with(Bytes bytes, const char *prefix) {
    Bytes wanted = bytes_of(prefix);
    return bytes_equal(bytes_slice(bytes, 0, wanted.size), wanted);
}

bool bytes_contains(Bytes bytes, Bytes part) {
    return part.size == 0 || (bytes.size > 0 && memmem(bytes.data, bytes.size, part.data, part.size));
}

bool bytes_split(Bytes *rest, char separator, Bytes *part) {
    if (rest->size == 0)
        return false;
    const char *end = memchr(rest->data, separator, rest->size);
    *part = (Bytes){rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = bytes_slice(*rest, part->size + 1, SIZE_MAX);
    return true;
}

char *text_copy(Arena *arena, const char *text) {
    return text ? text_from(arena, bytes_of(text)) : NULL;
}

char *text_from(Arena *arena, Bytes bytes) {
    char *text = arena_alloc(arena, bytes.size + 1, 1);
    if (bytes.size > 0)
        memcpy(text, bytes.data, bytes.size);
    return text;
}

char *text_format(Arena *arena, const char *format, ...) {
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (length < (int)sizeof small)
        return text_from(arena, (Bytes){small, length > 0 ? (size_t)length : 0});
    char *text = arena_alloc(arena, (size_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

char *text_before(Arena *arena, const char *text, const char *stops) {
    return text_from(arena, (Bytes){text, strcspn(text, stops)});
}

static char *with_case(Arena *arena, const char *text, int (*change)(int)) {
    char *changed = text_copy(arena, text);
    for (char *at = changed; at && *at; at++)
        *at = (char)change((unsigned char)*at);
    return changed;
}

char *text_lower(Arena *arena, const char *text) {
    return with_case(arena, text, tolower);
}

char *text_upper(Arena *arena, const char *text) {
    return with_case(arena, text, toupper);
}

bool text_equal(const char *left, const char *right) {
    return left && right ? strcmp(left, right) == 0 : left == right;
}

bool text_starts_with(const char *text, const char *prefix) {
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = text ? strlen(text) : 0, wanted = strlen(suffix);
    return text && length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

bool text_to_int(const char *text, int64_t *number) {
    if (!text || !isdigit((unsigned char)text[text[0] == '-']))
        return false;
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno != 0 || *end != '\0')
        return false;
    *number = parsed;
    return true;
}

bool name_is_plain(const char *name, size_t limit, const char *extra) {
    if (!name || !*name || name[strnlen(name, limit)] != '\0')
        return false;
    for (const char *at = name; *at; at++) {
        bool letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');
        if (!letter && !(*at >= '0' && *at <= '9') && !strchr(extra, *at))
            return false;
    }
    return true;
}

int name_index(const char *const *names, const char *name) {
    for (int i = 0; name && *name && names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

bool texts_contain(Texts texts, const char *text) {
    for (size_t i = 0; i < texts.count; i++)
        if (text_equal(texts.items[i], text))
            return true;
    return false;
}

bool texts_contain_any_case(Texts texts, const char *text) {
    for (size_t i = 0; i < texts.count; i++)
        if (texts.items[i] && strcasecmp(texts.items[i], text) == 0)
            return true;
    return false;
}

Texts texts_copy(Arena *arena, Texts texts) {
    Texts copy = {0};
    for (size_t i = 0; i < texts.count; i++)
        PUSH(arena, &copy, text_copy(arena, texts.items[i]));
    return copy;
}

void texts_append(Arena *arena, Texts *texts, Texts more) {
    for (size_t i = 0; i < more.count; i++)
        PUSH(arena, texts, more.items[i]);
}

static int by_bytes(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void texts_sort(Texts texts) {
    if (texts.count > 1)
        qsort((void *)texts.items, texts.count, sizeof *texts.items, by_bytes);
}

char *texts_join(Arena *arena, Texts texts, const char *separator) {
    size_t size = 1;
    for (size_t i = 0; i < texts.count; i++)
        size += strlen(texts.items[i]) + strlen(separator);
    char *joined = arena_alloc(arena, size, 1), *end = joined;
    for (size_t i = 0; i < texts.count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), texts.items[i]);
    return joined;
}

Texts texts_of(const char *const *array) {
    Texts texts = {(const char **)array, 0};
    while (array && array[texts.count])
        texts.count++;
    return texts;
}

#define WORD_MAX 64

/* Case and separators are the commonest slips, so they cost nothing. */
static size_t fold(const char *word, char folded[WORD_MAX]) {
    size_t length = 0;
    for (; *word && length < WORD_MAX; word++)
        if (*word != '_' && *word != '-')
            folded[length++] = (char)tolower((unsigned char)*word);
    return length;
}

static size_t smaller(size_t left, size_t right) {
    return left < right ? left : right;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(Bytes left, Bytes right) {
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};
    for (size_t i = 0; i <= left.size; i++) {
        for (size_t j = 0; j <= right.size; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                               (size_t)cost[i - 1][j - 1] + (left.data[i - 1] != right.data[j - 1]));
            if (i > 1 && j > 1 && left.data[i - 1] == right.data[j - 2] &&
                left.data[i - 2] == right.data[j - 1])
                best = smaller(best, (size_t)cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[left.size][right.size];
}

const char *texts_nearest(Texts candidates, const char *word) {
    char given[WORD_MAX], candidate[WORD_MAX];
    Bytes left = {given, fold(word, given)};
    size_t bound = 2 + left.size / 4;
    const char *nearest = NULL;
    for (size_t i = 0; i < candidates.count; i++) {
        Bytes right = {candidate, fold(candidates.items[i], candidate)};
        size_t distance = edit_distance(left, right);
        if (distance < bound && distance < right.size) {
            bound = distance;
            nearest = candidates.items[i];
        }
    }
    return nearest;
}
