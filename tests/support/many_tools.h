/* Tools by the thousand, named and described as those of a large API are. */
#pragma once

#include "tests/support/stack.h"

/* Number 0 is issues_create, "Create an issue". Each is a read of `url`, with the input `title`. */
Json *numbered_tool(size_t number, const char *url);
/* Applies the first `count` of them. `manifest` is as for stack_apply(), and every op is allowed. */
void stack_apply_many_tools(Stack *stack, size_t count, const char *url, const char *manifest);
