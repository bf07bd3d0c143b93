/* What a definition says of files and of parameter styles, checked before any call. Pure. */
#pragma once

#include "proxy/template.h"
#include "proxy/tool.h"

/* invalid_request; *pointer then leads to the member at fault. `scope` is NULL for a tool with no request. */
MUST_USE Result tool_files_check(Arena *arena, Tool *tool, const TemplateScope *scope, const char **pointer);
