/* Arguments as models send them: null for what they leave out, "30" for 30, a list as its JSON text.
 *
 * - A value that its schema's type takes is never changed, but for the letter case of a word from an enum.
 * - Another is changed only if the schema leaves it one meaning. What remains is for the gateway to refuse.
 * - This comes before the op is sent, so rules, approvers and the ledger see only the value as taken.
 *
 * Pure. The results share what is unchanged with the arguments. */
#pragma once

#include "lib/wire/op.h"

/* For one of our own tools. */
Json *arguments_for_shape(Arena *arena, const Shape *shape, const Json *arguments);
/* The whole op, with its input as the tool that it names takes it. That tool's `definition` may be NULL. */
Json *arguments_for_tool(Arena *arena, const Json *definition, const Json *op);
