/* Results as a model reads them. The first block of text is JSON: the op's result line without its evidence,
 * which is for auditors and stays in the ledger. Images follow. Without any, the JSON is structuredContent
 * too. An imported MCP tool's result is relay.h's instead. */
#pragma once

#include "runner/ops.h"

/* Fetches the op's screenshots, and moves the result's own images out of the line. */
Json *content_of_result(HeldRun *run, Arena *arena, const Json *line, Texts notes);
/* An artifact, in memory. It yields. */
MUST_USE Result content_download(HeldRun *run, Arena *arena, const char *artifact, size_t most,
                                 Bytes *content);
/* too_large, with a phrase that says why, for a picture that a model would not take. */
MUST_USE Result content_check_image_size(Bytes image);
/* Whether a read's result is a whole image, which will be shown as one. */
bool content_is_image(Arena *arena, const Json *read);
/* `latest` is the op's latest line, and `output` what it has printed; either may be NULL. */
Json *content_pending(Arena *arena, const char *id, const Json *latest, const Json *output,
                      const char *progress);
const char *content_progress(Arena *arena, const Json *latest, int64_t elapsed_ms);
/* A page of a member that was shortened. */
Json *content_part(Arena *arena, const char *id, const char *part, const Json *page);
/* What the server answers by itself, with no op. */
Json *content_of_answer(Arena *arena, const Json *answer);
/* A tool error for a call that never became an op. */
Json *content_refusal(Arena *arena, Result refusal);
/* A copy with one more note; it shares the images. */
Json *content_with_note(Arena *arena, const Json *result, const char *note);
