/* Regular expressions (PCRE2) and globs, matched at a bounded cost. */
#pragma once

#include "lib/base/text.h"

/* MAYBE is a test that could not be made, or that holds for only some of several values. It counts against
 * the op: it is enough for a rule that restricts, and not enough for one that allows. */
typedef enum { TRUTH_NO, TRUTH_MAYBE, TRUTH_YES } Truth;

#define PATTERN_BYTES_MAX 1024
/* The steps that one test of one rule may take, over all the values that it meets. */
#define PATTERN_STEPS_MAX 4000000

typedef struct Pattern Pattern;

MUST_USE Result pattern_compile(Arena *arena, Bytes source, const Pattern **pattern);
/* In JSON Schema's dialect: `.` stops at a line break, and \u escapes and back references are allowed. With
 * `ecma`, as in ECMA-262, [] and [^] are classes, and a reference to an unset group is empty. */
MUST_USE Result pattern_compile_for_schema(Arena *arena, Bytes source, bool ecma, const Pattern **pattern);
/* Whether it occurs anywhere in the text. Takes its steps from *steps_left; TRUTH_MAYBE if they run out, or
 * if the work grows faster than the text. */
Truth pattern_search(const Pattern *pattern, Bytes text, int64_t *steps_left);

/* Of the whole text. `?` is one character and `*` any run of them, short of a slash; `**` crosses slashes,
 * and before a slash may also stand for no folder at all. The glob has at most PATTERN_BYTES_MAX bytes. */
bool glob_matches(const char *glob, Bytes text);
bool glob_is_literal(const char *glob);
