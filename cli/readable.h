/* Draws the gateway's readable view of a request (gateway/approvals/readable.h) for a terminal. */
#pragma once

#include "lib/wire/json.h"

void readable_write(Arena *arena, Buffer *out, const Json *readable);
/* Each line behind a bar, so that none can pass for a line of the form around it. */
void readable_write_block(Arena *arena, Buffer *out, int indent, Bytes text);
