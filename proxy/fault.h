/* A vendor's own report of an error, in a reply that has been scrubbed. Pure. */
#pragma once

#include "proxy/tool.h"

/* {code, message, detail}, as far as the selectors find them in compact JSON; NULL if it reports nothing. */
Json *fault_find(Arena *arena, Texts selectors, Bytes json);
/* The same for an error that came as XML though JSON was asked for. It is scrubbed and redacted first. */
Json *fault_find_in_xml(Arena *arena, const Tool *tool, const Scrubber *scrubber, Bytes text);
/* The failure that a reply from `host` with this status and fault, which may be NULL, stands for. */
Result fault_verdict(Arena *arena, const char *host, int status, const Json *fault, int64_t retry_after_ms);
