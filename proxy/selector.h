/* Selectors name fields of a JSON value. One is a JSON pointer in which a step of one star is any member or
 * element, and a step of two stars any depth. Arrays need no step: "/people/email" reaches every element. */
#pragma once

#include "lib/wire/json_reader.h"

MUST_USE Result selector_check(const char *selector);

typedef struct {
    const Texts *steps; /* of one selector */
    uint32_t reached;   /* bit i: the first i steps have matched */
} SelectorState;

/* Where some selectors stand at one value of a walk from the root. */
typedef struct {
    SelectorState *items;
    size_t count;
    SelectorState *room; /* for the next level down */
    size_t width;
} Selection;

/* The selectors must have passed selector_check(). */
Selection selection_at_root(Arena *arena, Texts selectors);
/* At a member of a container; `key` is absent in an array. It is good until the next one is taken from the
 * same parent. */
Selection selection_enter(Selection parent, Bytes key, size_t index);
bool selection_matches(Selection selection);

/* Gets a value's text, and says whether to look for more. */
typedef bool SelectorVisit(void *context, Bytes value);
/* Visits the outermost values that are selected in JSON, in written order, until any fault in it. */
void selection_visit(Selection selection, Bytes json, SelectorVisit *visit, void *context);
/* The first of those that has the type, or with JSON_ABSENT any type; absent if there is none. */
Bytes selector_first(const char *selector, Bytes json, JsonType type);
