/* The sieve: the start of the seccomp filter, which allows the calls that need no look at their arguments.
 * The kernel compiles and analyses a filter for each sandbox, at a cost that follows its length. libseccomp
 * writes an instruction or two for each call; the sieve has one for each end of a run of neighbouring
 * numbers. */
#pragma once

#include "lib/base/text.h"

#define CALL_NUMBERS 1024

/* BPF that allows the marked calls of one architecture (an AUDIT_ARCH_ value), and leaves every other call to
 * the instructions that follow it. */
MUST_USE Result sieve_compile(Arena *arena, uint32_t architecture, const bool allowed[CALL_NUMBERS],
                              Bytes *program);
