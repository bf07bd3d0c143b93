/* A tool's `display`: how its input is put before a person who must approve it. It can name, order and add up
 * fields, and can hide none. A field is named as in a template, and a list needs no step: "lines.amount".
 * Pure. */
#pragma once

#include "proxy/schema.h"

typedef struct {
    const char *field;
    const char *label;
} DisplayLabel;

typedef struct {
    const char *label;
    const char *sum;
    Json *where; /* members that the object holding the summed field must have; may be NULL */
} DisplayTotal;

typedef struct {
    const char *sentence; /* a template */
    LIST(DisplayLabel) labels;
    LIST(DisplayTotal) totals;
} Display;
extern const Shape display_shape;

/* invalid_request if it names what the input cannot hold. */
MUST_USE Result display_check(Arena *arena, const Display *display, const Schema *input, TextPairs vars);
/* The exact sum, with as many decimals as its most precise term. NULL if a term is neither a number nor the
 * text of one, or the sum needs more than 38 digits. */
const char *display_total(Arena *arena, const DisplayTotal *total, const Json *input);
