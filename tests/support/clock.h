/* A wall clock that a test sets ahead, so that it can use lifetimes of minutes, which no busy machine
 * outlasts, and wait for none of them. It leaves timers alone, as a laptop's sleep does: a
 * daemon notices at its next request or sweep. */
#pragma once

#include "tests/support/check.h"

/* Every program that this test starts from here on has the test's clock, PostgreSQL included. Such a test
 * cannot use the shared stack; see stack_clocked(). */
void clock_share(void);
/* Sets wall_ms() ahead, in this test and in those programs. */
void clock_advance(int64_t ms);
/* Sets the monotonic clock of those programs ahead, for a wait that no flag shortens. Every timeout of theirs
 * that is running comes that much nearer, so no request of the test should be under way. */
void clock_advance_timers(int64_t ms);
