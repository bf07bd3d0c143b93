/* A model's request is stored by what is new in it (lib/store/pieces.h), whether or not it is then allowed.
 */
#pragma once

#include "gateway/frame/claims.h"
#include "gateway/ops/subject.h"

/* If the op calls a model, marks its draft so, and gives that its pieces and its sentence. It can yield. */
void model_request_prepare(MemoryClaim *claim, Arena *arena, const Subject *subject, OpRecord *draft);
