/* An MCP tool's result made fit for an agent, whichever transport brought it. It is cleaned as text, with no
 * tree.
 *
 * A tool's selectors name fields of its data: of `structuredContent`, and of JSON that a text block holds. A
 * tool that redacts by field shows nothing else. Only mcp_result_clean() yields. */
#pragma once

#include "lib/base/budget.h"
#include "proxy/tool.h"

/* Gives {"content", "structuredContent"?, "isError"} as strict JSON, scrubbed and redacted. All that it
 * allocates stays within MCP_CLEANING_COPIES times `room`. Fails with too_large past that, and with
 * invalid_reply. Pure. */
enum { MCP_CLEANING_COPIES = 4 };
MUST_USE Result mcp_result_rewrite(Arena *arena, const Redaction *redaction, const Scrubber *scrubber,
                                   Bytes result, size_t room, Bytes *clean);
/* The same with as much room as it needs, under the claim, and off the loop if it is large. */
MUST_USE Result mcp_result_clean(Arena *arena, MemoryClaim *claim, const Redaction *redaction,
                                 const Scrubber *scrubber, Bytes result, Bytes *clean);

/* The server's words in an error or a line of progress, as an agent may see them. */
const char *mcp_words_clean(Arena *arena, const Redaction *redaction, const Scrubber *scrubber,
                            const char *words);

/* What /body stands for in a tool's auditKeys: a clean result's structuredContent, or else the JSON in its
 * first block. Absent if it has neither. */
Bytes mcp_result_data(Arena *arena, Bytes clean);

/* Images have this allowance beside the limit on the rest, as those of exec_code do. */
#define MCP_IMAGES_MAX ((size_t)(6 * MIB))

/* An op's `result`. If the clean result does not fit, this has the images that do, the start of the text, and
 * `bodyTruncated`; *cut then says that the caller must keep `clean` as an artifact, named by `bodyRef`. */
Json *mcp_result_present(Arena *arena, Bytes clean, size_t limit, size_t images_max, bool *cut);
