/* A call to a model profile: holding it to what the profile allows, and what it may cost.
 *
 * - Only places where the provider acts on a name are judged: the path, the beta header, the body's members,
 *   and the types of tools and content. Text, schemas and a tool's arguments are never searched.
 * - The body is changed only to ask for less or to be told more: no storage, a limit, token counts.
 *
 * Pure. */
#pragma once

#include "proxy/call.h"
#include "proxy/model_api.h"

typedef struct ModelCall {
    const char *model; /* NULL if the call names none */
    bool uses_tokens;
    int64_t input_tokens;     /* an estimate */
    int64_t input_tokens_max; /* if it was written to make the estimate too low */
    int64_t output_tokens;    /* the most, for each choice */
    int64_t choices;          /* at least 1 */
    const char *limit_member; /* if the call sets no limit: where model_body_limited() puts one */
    bool usage_unasked;       /* the stream will end with counts that its caller does not expect */
} ModelCall;

/* Sets call->model, without which a call to a model profile is not sent. `body` is call->body as a tree, if
 * `parsed` is ok. Fails with tool_not_allowed or invalid_request, naming the member and the setting. */
MUST_USE Result model_call_admit(Arena *arena, Call *call, Result parsed, const Json *body);
/* The same, for where no budget of memory applies. */
MUST_USE Result model_call_parse(Arena *arena, Call *call);

/* The body of a call that has a limit_member, with that set. */
Bytes model_body_limited(Arena *arena, const Call *call, int64_t output_tokens);
