/* Results as a model reads them. The first block of text is the JSON of structuredContent: the op's result
 * line without its evidence, which is for auditors and stays in the ledger. Sentences and images follow. */
#pragma once

#include "runner/ops.h"

/* Fetches the op's screenshots, to show them as images. */
Json *content_of_result(HeldRun *run, Arena *arena, const Json *line, Texts notes);
/* `latest` is the op's latest line, or NULL. */
Json *content_pending(Arena *arena, const char *id, const Json *latest, int64_t elapsed_ms);
const char *content_progress(Arena *arena, const Json *latest, int64_t elapsed_ms);
/* A tool error for a call that never became an op. */
Json *content_refusal(Arena *arena, Result refusal);

/* A result that can be added to, sharing the blocks of the original. */
Json *content_copy(Arena *arena, const Json *result);
void content_add_text(Json *result, const char *text);
