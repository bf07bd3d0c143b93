/* JSON Schemas of what people write and read, made from the field tables that decode it. */
#pragma once

#include "lib/wire/json.h"

Texts schema_names(Arena *arena);
MUST_USE Result schema_named(Arena *arena, const char *name, Json **schema);
/* Writes each as NAME.schema.json. */
MUST_USE Result schemas_save(Arena *arena, const char *folder);
