/* A request as a person reads it: {"sentence", "totals", "fields", "truncated"}, where totals and fields are
 * outlines. It is made here once, and the dashboard and the command only draw it. Every argument that the
 * op's driver does not lay out is shown as it was sent. Pure. */
#pragma once

#include "gateway/approvals/outline.h"
#include "gateway/ops/driver.h"
#include "lib/net/http.h"

#define READABLE_SENTENCE_MAX 240

/* An HTTP request that an op stands for but does not spell out: one in an artifact, or one that a page made.
 */
typedef struct {
    const char *method;
    const char *url;
    HttpHeaders headers;
    Bytes body;
} Outgoing;

/* `tool` and `outgoing` may be NULL. The result shares strings with the op. */
Json *readable_request(Arena *arena, const Driver *driver, const Op *op, const Tool *tool,
                       const Outgoing *outgoing);

/* What a driver's `show` works on. */
typedef struct Reading {
    Outliner outliner;
    Json *totals;
    Json *fields;
    Json *rest;      /* the op's arguments that are not shown yet */
    bool unfinished; /* some defaults are missing */
} Reading;

/* The two ends of readable_request(), for a view that takes more than the op. */
Reading reading_begin(Arena *arena, const Op *op);
Json *reading_finish(Reading *reading, const char *sentence);

/* On one line, and cut short if it is long. */
const char *reading_shorten(Arena *arena, Bytes text, size_t most);
void reading_text(Reading *reading, Json *fields, const char *label, const char *text);
/* Moves an argument from `rest` to `fields`. */
void reading_argument(Reading *reading, const char *name, const char *label);
/* Gives the sentence. */
const char *reading_outgoing(Reading *reading, const Outgoing *outgoing);
/* The same for the HTTP request that an op spells out, with `body` shown in place of its own. */
const char *reading_request(Reading *reading, const Op *op, Bytes body);
