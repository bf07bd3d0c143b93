/* What to tell an agent whose argv[0] the ceiling has refused. It decides nothing. Pure. */
#pragma once

#include "lib/wire/manifest.h"

/* executable_not_allowed, with the nearest way that would work. */
MUST_USE Result refuse_program(const Manifest *manifest, const char *program);
