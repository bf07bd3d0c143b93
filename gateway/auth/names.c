#include "gateway/auth/names.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Folding can make a name many times longer, and the database indexes keys. */
enum { KEY_MAX = 1024 };
/* Unicode takes it for K, and a provider for another letter. */
#define KELVIN_SIGN "\u212a"

const char *account_name(Arena *arena, const char *issuer, const char *subject) {
    return text_format(arena, "%s#%s", issuer, subject);
}

/* The issuer, which has no fragment; absent for any other kind of name. The form is all there is to go by,
 * since a run's onBehalfOf is only text. */
static Bytes issuer_of(const char *name) {
    Bytes trimmed = bytes_trim(bytes_of(name));
    const char *mark = strchr(name, '#');
    return mark && bytes_starts_with(trimmed, "https://")
               ? (Bytes){trimmed.data, (size_t)(mark - trimmed.data)}
               : (Bytes){0};
}

bool name_is_account(const char *name) {
    return issuer_of(name).data != NULL;
}

bool names_equal(const char *left, const char *right) {
    char *one = (char *)utf8proc_NFKC_Casefold((const uint8_t *)left),
         *other = (char *)utf8proc_NFKC_Casefold((const uint8_t *)right);
    /* A name that cannot be read is not shown to be someone else's. */
    bool equal = !one || !other || bytes_equal(bytes_trim(bytes_of(one)), bytes_trim(bytes_of(other)));
    free(one);
    free(other);
    return equal;
}

static bool is_one_line(const char *name) {
    for (const uint8_t *at = (const uint8_t *)name; *at;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t size = utf8proc_iterate(at, -1, &point);
        if (size < 0 || utf8proc_category(point) == UTF8PROC_CATEGORY_CC)
            return false;
        at += size;
    }
    return true;
}

/* Only a letter's own capital: the dotted I of Turkish is not a spelling of i. */
static utf8proc_int32_t to_lower_case(utf8proc_int32_t point, void *unused) {
    (void)unused;
    utf8proc_int32_t lower = utf8proc_tolower(point);
    return utf8proc_toupper(lower) == point ? lower : point;
}

const char *person_key(Arena *arena, const char *name) {
    if (!is_one_line(name) || names_equal(name, "") || strstr(name, KELVIN_SIGN))
        return NULL;
    if (name_is_account(name))
        return text_from(arena, bytes_trim(bytes_of(name)));
    uint8_t *composed = utf8proc_NFC((const uint8_t *)name), *lowered = NULL;
    if (composed)
        utf8proc_map_custom(composed, 0, &lowered, UTF8PROC_NULLTERM | UTF8PROC_STABLE | UTF8PROC_COMPOSE,
                            to_lower_case, NULL);
    const char *key = lowered ? text_from(arena, bytes_trim(bytes_of((char *)lowered))) : NULL;
    free(composed);
    free(lowered);
    /* Nor may a chosen name fold into somebody's account. */
    return key && !name_is_account(key) ? key : NULL;
}

bool name_has_key(const char *name, const char *key) {
    if (!name || !key)
        return false;
    AUTO_ARENA Arena *arena = arena_new();
    return text_equal(person_key(arena, name), key);
}

Result person_key_of(Arena *arena, const char *what, const char *name, const char **key) {
    *key = name ? person_key(arena, name) : NULL;
    if (name && (!*key || strlen(*key) > KEY_MAX))
        return fail(REASON_INVALID_REQUEST,
                    "%s: must name a person, on one line and with no control character", what);
    return ok();
}

/* 0 is the name, and the aliases follow. */
static const char *name_at(PersonNames person, size_t index) {
    return index == 0 ? person.name : person.aliases.items[index - 1];
}

NamesVerdict names_compare(PersonNames left, PersonNames right) {
    bool share_provider = false;
    for (size_t i = 0; i <= left.aliases.count; i++) {
        for (size_t k = 0; k <= right.aliases.count; k++) {
            const char *one = name_at(left, i), *other = name_at(right, k);
            if (names_equal(one, other))
                return NAMES_SAME;
            share_provider |= name_is_account(one) && bytes_equal(issuer_of(one), issuer_of(other));
        }
    }
    bool both_named = !name_is_account(left.name) && !name_is_account(right.name);
    return both_named || share_provider ? NAMES_DIFFERENT : NAMES_UNMATCHED;
}
