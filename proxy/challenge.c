#include "proxy/challenge.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t"

/* Moves *at past a parameter's value. NULL if its quotes are not closed. Servers leave URLs unquoted too. */
static const char *take_value(Arena *arena, const char **at) {
    const char *start = *at;
    if (*start != '"') {
        *at += strcspn(start, "," BLANKS);
        return text_from(arena, (Bytes){start, (size_t)(*at - start)});
    }
    const char *end = ++start;
    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;
    if (!*end)
        return NULL;
    char *value = arena_alloc(arena, (size_t)(end - start) + 1, 1), *out = value;
    for (; start < end; start++) {
        start += *start == '\\';
        *out++ = *start;
    }
    *out = '\0';
    *at = end + 1;
    return value;
}

/* A word that no "=" follows begins a challenge. Says whether one was for Bearer. */
static bool read_header(Arena *arena, const char *at, BearerChallenge *challenge) {
    bool inside = false;
    while (*(at += strspn(at, "," BLANKS))) {
        Bytes word = {at, strcspn(at, ",=" BLANKS)};
        at += word.size;
        at += strspn(at, BLANKS);
        if (*at != '=') {
            if (inside)
                break;
            inside = bytes_is_any_case(word, "Bearer");
            continue;
        }
        at += 1 + strspn(at + 1, BLANKS);
        const char *value = take_value(arena, &at);
        if (!value)
            break;
        const char **member = bytes_is_any_case(word, "error")               ? &challenge->error
                              : bytes_is_any_case(word, "scope")             ? &challenge->scope
                              : bytes_is_any_case(word, "resource_metadata") ? &challenge->resource_metadata
                                                                             : NULL;
        if (inside && member && !*member && *value)
            *member = value;
    }
    return inside;
}

BearerChallenge challenge_read(Arena *arena, HttpHeaders headers) {
    BearerChallenge challenge = {0};
    for (size_t i = 0; i < headers.count; i++)
        if (strcasecmp(headers.items[i].name, "WWW-Authenticate") == 0 &&
            read_header(arena, headers.items[i].value, &challenge))
            break;
    return challenge;
}

bool scopes_valid(const char *scopes) {
    Bytes text = bytes_of(scopes);
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)scopes[i] < ' ' || (unsigned char)scopes[i] > '~' || strchr("\"\\", scopes[i]))
            return false;
    return text.size <= SCOPES_SIZE_MAX;
}

static bool holds(const char *scopes, Bytes wanted) {
    for (Bytes rest = bytes_of(scopes), scope; bytes_split(&rest, ' ', &scope);)
        if (bytes_equal(scope, wanted))
            return true;
    return false;
}

bool scopes_cover(const char *held, const char *wanted) {
    for (Bytes rest = bytes_of(wanted), scope; bytes_split(&rest, ' ', &scope);)
        if (scope.size > 0 && !holds(held, scope))
            return false;
    return true;
}

const char *scopes_join(Arena *arena, const char *held, const char *more) {
    if (scopes_cover(held, more))
        return held;
    size_t size = bytes_of(held).size;
    char *joined = arena_alloc(arena, size + strlen(more) + 2, 1);
    memcpy(joined, held ? held : "", size + 1);
    for (Bytes rest = bytes_of(more), scope; bytes_split(&rest, ' ', &scope);) {
        if (scope.size == 0 || holds(joined, scope))
            continue;
        if (size > 0)
            joined[size++] = ' ';
        memcpy(joined + size, scope.data, scope.size);
        size += scope.size;
        joined[size] = '\0';
    }
    return joined;
}
