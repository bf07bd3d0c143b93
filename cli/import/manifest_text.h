/* Changes two lists in a manifest's text, and leaves every other byte as its author wrote it. Pure. */
#pragma once

#include "lib/wire/json.h"

/* allowedTools gains `added` and loses `removed`, and allowedOps gains tool_call. `text` is a valid manifest.
 */
MUST_USE Result manifest_text_allow(Arena *arena, Bytes text, Texts added, Texts removed, Bytes *edited);
