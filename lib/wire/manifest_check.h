/* What a field table cannot say about a manifest: the form of each list's entries, and rules across fields.
 * Private to lib/wire/manifest.c. */
#pragma once

#include "lib/wire/manifest.h"

/* *culprit is the value at fault in manifest->document. */
MUST_USE Result manifest_check(Arena *arena, const Manifest *manifest, const Json **culprit);
