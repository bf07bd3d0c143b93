/* A tool's input schema in the form that models' APIs take. They refuse a whole list of tools for one that
 * has a combinator or a reference at its top, an object there without `properties`, or an array without
 * `items`. The listed schema only guides the model; the gateway enforces the one in the definition. Pure. */
#pragma once

#include "lib/wire/json.h"

/* `input` may be NULL. What had to be left out is said in a sentence, which is added to `description`. */
Json *schema_for_models(Arena *arena, const Json *input, Buffer *description);
