/* What the ledger says of one op, gathered from its events into one object: who asked, under which rule, who
 * approved, how it was confined, and what came out. */
#pragma once

#include "lib/wire/json.h"

/* `events` is an array, in ledger order, of the op's own events and those of its run that story_wants(). */
Json *op_story(Arena *arena, const Json *events, const char *op_id);
/* Whether an event of the op's run has a part in its story. */
bool story_wants(const Json *event, const char *op_id);
