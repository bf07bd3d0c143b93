/* An OpenAPI 3.0, 3.1 or Swagger 2.0 description, as tools: one for each operation. Every tool has passed
 * tool_decode(). An operation that cannot become one is skipped with its cause. Nothing is fetched.
 * Other files are read only if options->openapi is a path, and only beneath its folder or --ref-root. */
#pragma once

#include "cli/import/import.h"

#define OPENAPI_FILE_MAX ((size_t)(128 * MIB))

/* `text` is JSON or YAML. It fails only for what spoils every operation. */
MUST_USE Result openapi_import(Arena *arena, Bytes text, const ImportOptions *options, Import *import);
