/* What a model answered, put together from its reply. A stream of tokens is many times the size of its text,
 * and some replies repeat the request's instructions, so this is what is kept of one. Pure. */
#pragma once

#include "lib/wire/scrub.h"

/* {"text", "toolCalls": [{"name", "arguments"}]}, from a whole reply or a stream of OpenAI's or Anthropic's.
 * Tokens can spell what none of them holds, so the texts are scrubbed, and masked by `patterns`, again.
 * NULL if the reply is no such answer, cannot be read in full, or says more than `most` bytes. */
Json *answer_read(Arena *arena, Bytes reply, const Scrubber *scrubber, uint32_t patterns, size_t most);
