/* The same step for many items, a few at a time, so that small files share round trips and commits. */
#pragma once

#include "lib/base/task.h"

typedef Result CrewStep(void *context, size_t index);

/* Calls `step` for each index below `count`. The first failure stops it, and is returned. */
MUST_USE Result crew_run(Loop *loop, size_t count, CrewStep *step, void *context);
