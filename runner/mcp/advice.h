/* A program that fails for want of something in its sandbox blames the network or the host, and a model
 * believes it. This reads its words, and says what to do. Pure. */
#pragma once

#include "lib/wire/manifest.h"

/* For the op's result line. NULL if there is nothing to say, or no `op`. */
const char *advice_after_failure(Arena *arena, const Manifest *manifest, SandboxMode mode, const Op *op,
                                 const Json *line);
