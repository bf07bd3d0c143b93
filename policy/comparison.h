/* What a rule asks of one value: equality, a choice, a range, a glob, a pattern or presence. */
#pragma once

#include "lib/wire/shape.h"
#include "policy/spelling.h"

/* All parts that are present must hold. Its texts are composed. */
typedef struct {
    Json *equals;
    Json *one_of;
    Json *glob;
    Json *pattern_source;
    Json *gt, *gte, *lt, *lte;
    Json *present;
    Texts globs;
    const Pattern *pattern;
} Comparison;

/* An object of the tests above; or for short a list of choices or a single one, which with `globs` are globs.
 * On failure *culprit is the value at fault. */
MUST_USE Result comparison_compile(Arena *arena, const Json *json, bool globs, Comparison *comparison,
                                   const Json **culprit);
/* `value` is NULL when it is missing. Then, and for a value of a type that is not tested for, TRUTH_MAYBE. */
Truth comparison_judge(const Comparison *comparison, const Json *value, int64_t *steps_left);
/* For a comparison that has only globs and a pattern. */
Truth comparison_judge_text(const Comparison *comparison, Spelling text, int64_t *steps_left);
/* The member with this composed name, however its own is spelt. TRUTH_NO if there is none, and TRUTH_MAYBE if
 * there is no telling which a server would read. */
Truth comparison_find_member(const Json *object, Bytes name, int64_t *steps_left, const Json **member);
/* Whether no value at all can satisfy it. */
bool comparison_impossible(const Comparison *comparison);
