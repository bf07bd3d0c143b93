/* What gateway, supervisor and shell must agree on about the browser. */
#pragma once

#include "lib/wire/session.h"

#define BROWSER_BODY_MAX MIB /* of a request that is held */
#define BROWSER_SECRET_MAX 1024

/* NAME, if the text is exactly {{secret:NAME}}; otherwise NULL. */
const char *browser_placeholder_name(Arena *arena, const char *text);
/* Where Chromium may be in a sandbox's root: the manifest's CHROMIUM_PATH, or the usual places. */
Texts browser_programs(Arena *arena, TextPairs env);
