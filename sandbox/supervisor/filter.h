/* The seccomp allowlist, compiled once at the start: a few denials written out, then libseccomp's program.
 * The shell loads it before it is sent an op, and the supervisor sees that it has. What is not listed goes to
 * the shell's listener, which picks the errno, and with no listener fails all the same. */
#pragma once

#include "lib/wire/hash.h"

/* With `log_only`, what is not listed goes to the kernel's audit log and is allowed. */
MUST_USE Result filter_compile(Arena *arena, bool log_only, Bytes *program);
/* For a violation. `foreign` is a call through another architecture's entry. */
const char *syscall_name(Arena *arena, int64_t number, bool foreign);
