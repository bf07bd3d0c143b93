/* The calls that a session's programs make over its link. They end when their callers do, but for those that
 * await a repeat (repeats.h), which the session's closing must stop. */
#pragma once

#include "gateway/ops/edit.h"

/* Adds those that have not started, if the session has closed. It yields. */
MUST_USE Result session_calls_left(RunEdit *edit, const char *session_id, EditedOps *calls);
