/* A sandboxed program that only waits, and that a test can see from outside. */
#pragma once

#include "tests/support/stack.h"

/* Python that prints "up" and sleeps for two minutes. Each call gives a different text. */
const char *sleeper_code(void);
/* Whether a Python on this host is running that code. */
bool sleeper_is_running(const char *code);
/* Waits for that, and returns its pid on this host. */
const char *sleeper_pid(const char *code);

/* Python that runs `before`, waits for gate_open(), and runs `after`. Each call gives a different text. */
const char *gate_code(const char *before, const char *after);
/* Waits until `count` Pythons on this host stand at that code's gate, and lets them through. */
void gate_open(const char *code, size_t count);

/* A policy, with ' for ", under which a person must approve artifact_write. */
extern const char writes_need_approval[];
/* Waits for the org's first pending approval, and returns its id. */
const char *stack_await_approval(const Stack *stack);
