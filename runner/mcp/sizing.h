/* Results sized for a model. Unless a call names a size of its own, its result is held to about `room` bytes.
 * Whatever is left out can be had, and a note says with which call. Nothing here yields. */
#pragma once

#include "lib/wire/op.h"
#include "runner/mcp/parts.h"

typedef struct {
    Arena *arena;
    int64_t room; /* 0 leaves every op and result as it is */
    KeptParts *parts;
    const Op *asked; /* as the agent asked for it; NULL if that is not known */
    Texts *notes;
} Sizing;

/* The op to send for the one asked: a read gets a size. Absent if it is the same. */
Bytes sizing_request(const Sizing *sizing);
/* After a listing of every level that came out too long: the op that lists the top levels. Else absent. */
Bytes sizing_shallow_listing(const Sizing *sizing, const Json *line);
/* Shortens the line's result in place. */
void sizing_shorten(const Sizing *sizing, const Json *line);
