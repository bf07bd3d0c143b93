/* A stack of its own, and switching to and from it. Only task.c uses this. */
#pragma once

#include "lib/base/result.h"

typedef struct Fiber Fiber;

Fiber *fiber_new(void);
void fiber_free(Fiber *fiber);
/* Sets what a new or finished fiber does next. */
void fiber_assign(Fiber *fiber, void (*function)(void *), void *context);
/* Runs it until it suspends (false) or its function returns (true). */
bool fiber_resume(Fiber *fiber);

/* Of a suspended fiber: gives back the pages that only deeper calls had used. */
void fiber_trim(Fiber *fiber);
/* Called on the fiber itself. */
void fiber_suspend(Fiber *fiber);
