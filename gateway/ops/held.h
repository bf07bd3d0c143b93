/* A browser step that stopped at a writing request. The request is decided like an op of its own, and once it
 * is approved the step gets another attempt, whose grant releases that request and no other. */
#pragma once

#include "gateway/ops/subject.h"
#include "lib/wire/browser.h"

/* From its description, which the sandbox wrote. The facts then say where it goes. */
MUST_USE Result held_describe(Arena *arena, Bytes description, Facts *facts);
/* What the op holds for this approval, or last for a NULL id. *description is absent if there is nothing. */
MUST_USE Result held_load(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                          const char *approval_id, Bytes *description);
/* Whether the op is a `submit` that needs a person only for being one. It can then go ahead as far as its
 * request, so that they are asked once, and see what would be sent. */
bool held_asks_later(Arena *arena, const Policy *policy, const Facts *facts);
