/* Orgs whose tools point at mock vendors. */
#pragma once

#include "tests/support/mocks.h"
#include "tests/support/stack.h"

/* Applies these tools, all allowed, with `manifest` as for stack_apply(). */
void stack_apply_tools(Stack *stack, const char *manifest, const Json *const *tools);
#define apply_tools(stack, ...) stack_apply_tools(stack, NULL, (const Json *const[]){__VA_ARGS__, NULL})
void stack_set_secret(const Stack *stack, const char *name, const char *value);
/* An op, with ' for ". */
const char *tool_op(const char *name, const char *input);
