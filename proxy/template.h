/* Templates: text with places such as {id}, {address.city}, {vars.realmId} and {call.id}; "{{" and "}}" are
 * braces. {/page[size]} is a JSON pointer into the input, in which ~2 and ~3 are braces, and so can name any
 * member. In a URL, {+name} keeps the value's slashes. A value is never read as a template, and is escaped
 * for where it lands. Pure. */
#pragma once

#include "proxy/schema.h"

typedef enum {
    TEMPLATE_TEXT,
    TEMPLATE_URL, /* input is percent-encoded, and cannot make a path segment empty, "." or ".." */
} TemplateKind;

typedef struct {
    const Json *input; /* {input} is all of it */
    const Json *item;  /* inside "$each" */
    const Json *call;
    TextPairs vars;
    size_t arena_max; /* if given, "$each" stops once the arena is this large */
} TemplateValues;

/* *text is absent if a place has no value. */
MUST_USE Result template_fill(Arena *arena, const char *template, TemplateKind kind,
                              const TemplateValues *values, Bytes *text);
/* A string that is one place takes that value with its type. What has no value is left out, and
 * {"$each": "lines", "$item": ...} makes an array from an array. *json is NULL if nothing is left. */
MUST_USE Result template_fill_json(Arena *arena, const Json *template, const TemplateValues *values,
                                   Json **json);

/* The place, with its braces, that names this member of the input. */
const char *template_place(Arena *arena, const char *name);

/* What places may name. */
typedef struct {
    const Schema *input; /* NULL for no input at all */
    const Schema *item;
    bool in_each;
    Texts call;
    bool *names_call; /* optional: set if a place names one of those */
    TextPairs vars;
    bool always; /* every place must have a value on every call */
} TemplateScope;

MUST_USE Result template_check(Arena *arena, const char *template, const TemplateScope *scope);
MUST_USE Result template_check_json(Arena *arena, const Json *template, const TemplateScope *scope);
/* The text before the first place that a call fills; *whole says that there is no such place. */
const char *template_fixed_start(Arena *arena, const char *template, TextPairs vars, bool *whole);
