/* One YAML document as JSON. libyaml reads the syntax; scalars have the meaning of YAML 1.2's core schema, so
 * `no` and `2024-01-01` are text. A number keeps its digits, a key is its text, and `<<` merges. An alias
 * shares its anchor's value, and counts against the limits as a copy would, so the result is safe to walk.
 * Pure. */
#pragma once

#include "lib/wire/json.h"

/* What aliases may add, in about the bytes of the JSON. */
#define YAML_EXPANSION_MAX ((size_t)(64 * MIB))

/* invalid_request, naming line and column; too_large past JSON_GIVEN_DEPTH_MAX or YAML_EXPANSION_MAX. */
MUST_USE Result yaml_parse(Arena *arena, Bytes text, Json **value);
