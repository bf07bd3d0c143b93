/* Long conversations, from a sandbox's link, with the model of tests/mocks/chatter.py. */
#pragma once

#include "tests/support/world.h"

/* Gives the stack the model profile `anthropic`, and returns the model's URL. Its key is CANARY. */
const char *talk_apply(Stack *stack, const char *policy);
/* `code` after tests/mocks/talker.py. */
const char *talk_code(const char *code);
/* Makes so many calls of a conversation that grows to 1 MB, and gives the op's line, which has found `grown`.
 * *stored is how much the database grew, so nothing else may use the stack. */
Json *talk_at_length(const Stack *stack, int calls, int64_t *stored);
