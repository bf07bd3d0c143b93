/* Whatever a server gives as a result or as progress, the agent's client gets well-formed blocks and numbers.
 */
#include "runner/mcp/progress.h"
#include "runner/mcp/relay.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

static void fuzz(Arena *arena, Bytes input) {
    ServerProgress told;
    if (progress_parse(arena, input, &told))
        require(isfinite(told.done) && isfinite(told.total));
    Json *given = NULL;
    if (refused(json_parse(arena, input, &given)))
        return;
    KeptParts parts = {0};
    Texts notes = {0};
    Json *result =
        relay_present(&(Sizing){arena, 256, &parts, .notes = &notes}, JSON_OF(arena, {"id", "op"}), given);
    const Json *blocks = json_get(result, "content");
    for (size_t i = 0; i < json_count(blocks); i++)
        require(texts_contain(TEXTS("text", "image", "audio", "resource", "resource_link"),
                              json_get_text(json_at(blocks, i), "type")));
    parts_free(&parts);
}
