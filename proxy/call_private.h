/* What building a tool_call's request and an http_request's have in common. */
#pragma once

#include "proxy/call.h"
#include "proxy/template.h"

#define URL_SIZE_MAX ((size_t)(64 * KIB))

MUST_USE Result call_add_header(Arena *arena, Call *call, const char *name, Bytes value);
void call_add_default_header(Arena *arena, Call *call, const char *name, const char *value);
MUST_USE Result call_fill_headers(Arena *arena, TextPairs headers, const TemplateValues *values, Call *call);
MUST_USE Result call_fill_files(Arena *arena, const TemplateValues *values, Call *call);
/* The same for an http_request's bodyFile and saveAs. */
MUST_USE Result call_take_files(Arena *arena, const Op *op, Call *call);
MUST_USE Result call_check_destination(Arena *arena, const Call *call);
