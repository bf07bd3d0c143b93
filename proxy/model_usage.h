/* The token counts in a model's reply, whether that is one JSON object or a stream of events. The reader is
 * shown the reply as it grows, keeps none of it, and looks at each line once. What it cannot make out gives
 * no counts. Pure. */
#pragma once

#include "lib/wire/json.h"

typedef struct {
    int64_t input_tokens; /* cached ones included */
    int64_t cached_input_tokens;
    int64_t output_tokens;
    bool final; /* the provider has said that these are all */
} ModelUsage;

/* Zeroed is ready. */
typedef struct {
    ModelUsage usage;
    bool counted;
    /* Anthropic reports each of these apart, and in a stream only when it changes. */
    int64_t plain_input, cache_writes, cache_reads, plain_output, compaction_input, compaction_output;
    bool begun; /* with more than white space */
    bool is_object;
    size_t line_start;
    size_t seen;
} UsageReader;

/* `reply` is all that has arrived, and `whole` says that there is no more. */
void usage_read(UsageReader *reader, Bytes reply, bool whole);
/* How many bytes that would parse. */
size_t usage_read_cost(const UsageReader *reader, Bytes reply, bool whole);

/* Whether this line of a Chat Completions stream holds counts and no choice. */
bool usage_fills_line(Bytes line);
