/* Paging: what an agent puts into a tool's input to get the rows that follow. Pure. */
#pragma once

#include "proxy/call.h"

/* NULL after the last page. */
Json *paging_next(Arena *arena, const Call *call, const Json *body);
