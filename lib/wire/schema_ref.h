/* Following references in a JSON Schema as it is written, for what only advises or displays. What is enforced
 * goes through proxy/schema.h. `root` is the whole schema, and either argument may be NULL. Pure. */
#pragma once

#include "lib/wire/json.h"

/* What the schema's `$ref` names, if that is a pointer or an anchor among the root's definitions; else NULL.
 */
const Json *schema_target(const Json *root, const Json *schema);
/* The schema that lists a value's `properties` or `items`: this one, or the one that it leads to in a few
 * steps through `$ref`, or through a combinator with one part besides null. NULL if there is none. */
const Json *schema_of_parts(const Json *root, const Json *schema);
