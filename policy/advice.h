/* For an argv[0] that the ceiling refuses: what the agent meant, and what to tell it. It decides nothing.
 * Pure. */
#pragma once

#include "lib/wire/manifest.h"

/* executable_not_allowed, with the nearest way that would work. */
MUST_USE Result refuse_program(const Manifest *manifest, const char *program);
/* The absolute path for a bare name, which is the first allowed program of that name, or for a built
 * program's path from `cwd`. NULL if there is none, or if the path could as well be meant from /workspace. */
const char *program_meant(Arena *arena, const Manifest *manifest, const char *program, const char *cwd);
