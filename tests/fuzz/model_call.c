/* A request to a model: what is sent in its place is JSON that the profile would allow as it is. */
#include "proxy/model_call.h"

#include "tests/fuzz/fuzz.h"

static void try_endpoint(Arena *arena, ModelApi api, const char *path, Bytes body) {
    Tool tool = {.name = "m", .profile = &(ToolProfile){.model = api}, .base.path = "/"};
    Call call = {.tool = &tool, .method = "POST", .url.path = path, .body = body};
    if (refused(model_call_parse(arena, &call)))
        return;
    require(call.model->input_tokens > 0 && call.model->output_tokens > 0 && call.model->choices > 0);
    require(call.model->input_tokens_max >= call.model->input_tokens);
    if (call.model->limit_member)
        call.body = model_body_limited(arena, &call, 1);
    Bytes sent = call.body;
    require(succeeded(model_call_parse(arena, &call)));
    require(!call.model->limit_member && bytes_equal(call.body, sent));
}

static void fuzz(Arena *arena, Bytes input) {
    try_endpoint(arena, MODEL_API_OPENAI, "/v1/responses", input);
    try_endpoint(arena, MODEL_API_OPENAI, "/v1/chat/completions", input);
    try_endpoint(arena, MODEL_API_ANTHROPIC, "/v1/messages", input);
}
