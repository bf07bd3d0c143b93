/* Unicode spells many texts in several ways: "ä" is one character, or "a" and a mark, as macOS writes file
 * names. Rules compare the composed form (NFC) of both sides. What an op sends is never changed. */
#pragma once

#include "policy/pattern.h"

/* No text is more than this many times the size of its composed form. */
#define SPELLING_SHRINKS_AT_MOST 4

typedef struct {
    Bytes written;
    /* `written` itself if that is composed already. Absent if composing it would cost too much. */
    Bytes composed;
    /* Composing turns one of its characters into ASCII, or hides one of < = >. A program that is given the
     * text as written would not take the two for the same. */
    bool misleading;
} Spelling;

/* Takes its steps from *steps_left, and none for what is plainly composed. Bytes that are not UTF-8 stay as
 * they are. */
Spelling spelling_of(Arena *arena, Bytes written, int64_t *steps_left);
bool spelling_differs(Spelling spelling);
/* False for most texts that are composed already, and for no other. */
bool spelling_may_vary(Bytes text);

/* The composed form of a policy's own text, or of a name whose size is capped; else the text as it is. */
Bytes spelling_compose(Arena *arena, Bytes text);
const char *spelling_compose_text(Arena *arena, const char *text); /* NULL gives NULL */

/* Whether an op's text is this one of a policy's, which is composed. */
Truth spelling_is(Spelling spelling, Bytes wanted);
Truth spelling_equals(Bytes wanted, Bytes written, int64_t *steps_left);

/* Whether a composed text starts with this composed name in some letter case; *size is that start's. */
bool spelling_starts_in_any_case(Bytes text, Bytes name, size_t *size);
/* Composed, and in lower case. */
const char *spelling_fold(Arena *arena, const char *text);

bool spelling_is_ascii(const char *text);
/* A host's name or glob as URLs have it: in lower case, without a final dot, and with each part that is not
 * ASCII in its xn-- form, if it has one. */
const char *spelling_of_host(Arena *arena, const char *written);
