#include "gateway/ops/model_request.h"

#include "lib/store/pieces.h"
#include "proxy/conversation.h"

typedef struct {
    Arena *arena;
    const Subject *subject;
    OpRecord *draft;
} Cutting;

static void cut(void *context) {
    const Cutting *cutting = context;
    const Subject *subject = cutting->subject;
    OpRecord *draft = cutting->draft;
    RequestPieces *pieces = NEW(cutting->arena, RequestPieces);
    *pieces = pieces_cut(cutting->arena, draft->request);
    draft->part = PART_MODEL_CALL;
    draft->pieces = pieces;
    const Json *body = subject->text_body ? subject->text_body : subject->op->body;
    if (json_type(body) == JSON_OBJECT)
        draft->sentence = conversation_sentence(cutting->arena, body, subject->op->tool);
}

void model_request_prepare(MemoryClaim *claim, Arena *arena, const Subject *subject, OpRecord *draft) {
    const Tool *tool = publication_tool(subject->publication, subject->op);
    if (tool && tool->effect == TOOL_MODEL)
        claim_work(claim, draft->request.size, cut, &(Cutting){arena, subject, draft});
}
