/* The result of an imported MCP tool, given to the agent as the server's own content.
 *
 * - A block is rebuilt from the members that MCP defines. One that a client would refuse becomes text, so
 *   that a server's mistake cannot hide how its call ended.
 * - What does not fit the sizing's room is kept as a part, and a note says how to read it.
 * - Notes are one more block of text, after the server's. If the server's own text poses as one, a note
 *   says so. The op's id is in _meta.
 *
 * Only relay_fetch() yields. */
#pragma once

#include "runner/mcp/sizing.h"
#include "runner/run.h"

#define RELAY_OP_KEY "capgate/opId"

/* The server's result, from the line or from the artifact that it became. If that cannot be had, it is the
 * line's start of it, with a note. NULL for any other op's line. */
const Json *relay_fetch(const Sizing *sizing, HeldRun *run, const Json *line);
Json *relay_present(const Sizing *sizing, const Json *line, const Json *given);
/* A copy of what relay_present() made, with one more note. */
Json *relay_with_note(Arena *arena, const Json *result, const char *note);
