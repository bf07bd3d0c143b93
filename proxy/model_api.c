#include "proxy/model_api.h"

#include <string.h>

#define LISTED(...) ((const char *const[]){__VA_ARGS__, NULL})

/* clang-format off */
static const char *const responses_members[] = {
    "model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_tool_calls",
    "max_output_tokens", "reasoning", "text", "temperature", "top_p", "top_logprobs", "truncation",
    "context_management", "include", "stream", "stream_options", "moderation", "service_tier",
    "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "metadata", "client_metadata",
    "safety_identifier", "user", NULL};

static const char *const chat_members[] = {
    "model", "messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call",
    "max_completion_tokens", "max_tokens", "n", "reasoning_effort", "response_format", "verbosity", "audio",
    "modalities", "prediction", "temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias",
    "logprobs", "top_logprobs", "seed", "stop", "stream", "stream_options", "moderation", "service_tier",
    "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "metadata", "safety_identifier",
    "user", NULL};

static const char *const messages_members[] = {
    "model", "messages", "system", "tools", "tool_choice", "max_tokens", "thinking", "output_config",
    "output_format", "temperature", "top_k", "top_p", "stop_sequences", "stream", "cache_control",
    "compaction", "context_management", "context_hint", "diagnostics", "inference_geo", "service_tier",
    "speed", "metadata", NULL};

static const ModelEndpoint openai_endpoints[] = {
    {"POST", "/responses", responses_members, .uses_tokens = true, .output_limits = {"max_output_tokens"},
     .default_output_tokens = 65536, .stores_unless_told = true},
    {"POST", "/responses/compact", responses_members, .uses_tokens = true, .default_output_tokens = 65536},
    {"POST", "/responses/input_tokens", responses_members},
    /* Older models refuse a limit that is larger than their own. */
    {"POST", "/chat/completions", chat_members, .uses_tokens = true,
     .output_limits = {"max_completion_tokens", "max_tokens"}, .default_output_tokens = 16384,
     .stores_unless_told = true, .streams_usage_if_asked = true},
    {"GET", "/models"},
    {"GET", "/models/*"},
    {0},
};

static const ModelEndpoint anthropic_endpoints[] = {
    {"POST", "/messages", messages_members, .uses_tokens = true, .output_limits = {"max_tokens"},
     .default_output_tokens = 16384},
    {"POST", "/messages/count_tokens", messages_members},
    {"GET", "/models"},
    {"GET", "/models/*"},
    {0},
};

/* The tools are those that the caller carries out. `local` is the environment of OpenAI's shell. The record
 * of a search, in an earlier turn, starts none. */
static const ModelProvider providers[] = {
    [MODEL_API_OPENAI] = {
        .endpoints = openai_endpoints,
        .tool_types = LISTED("function", "custom", "namespace", "tool_search", "apply_patch", "local_shell",
                             "shell", "local", "computer", "computer_use_preview"),
        .content_types = LISTED(
            "message", "agent_message", "text", "input_text", "output_text", "refusal", "input_image",
            "image_url", "input_audio", "input_file", "file", "reasoning", "reasoning_text", "summary_text",
            "encrypted_content", "compaction", "compaction_trigger", "context_compaction",
            "configuration_update", "additional_tools", "function_call", "function_call_output",
            "custom_tool_call", "custom_tool_call_output", "tool_search_call", "tool_search_output",
            "apply_patch_call", "apply_patch_call_output", "local_shell_call", "local_shell_call_output",
            "shell_call", "shell_call_output", "computer_call", "computer_call_output", "computer_screenshot",
            "web_search_call"),
        .beta_header = "OpenAI-Beta",
        .betas = LISTED("responses=*"),
        .refusal_status = 400, /* Codex tries five more times after any other */
    },
    [MODEL_API_ANTHROPIC] = {
        .endpoints = anthropic_endpoints,
        .tool_types = LISTED("custom", "bash_2*", "text_editor_2*", "computer_2*", "memory_2*",
                             "computer_toolset_2*", "browser_toolset_2*", "tool_search_tool_*"),
        .default_tool_type = "custom",
        .content_types = LISTED(
            "text", "image", "document", "base64", "content", "search_result", "thinking",
            "redacted_thinking", "compaction", "tool_use", "tool_result", "tool_reference", "tool_addition",
            "tool_removal", "tool_definition", "server_tool_use", "tool_search_tool_*", "web_search_result",
            "web_search_tool_result", "web_search_tool_result_error", "browser_state"),
        .beta_header = "anthropic-beta",
        .betas = LISTED(
            "advanced-tool-use-2*", "afk-mode-2*", "cache-diagnosis-2*", "claude-code-2*", "compact-2*",
            "computer-use-2*", "context-1m-2*", "context-hint-2*", "context-management-2*", "effort-2*",
            "extended-cache-ttl-2*", "fast-mode-2*", "fine-grained-tool-streaming-2*", "inline-tools-2*",
            "interleaved-thinking-2*", "mid-conversation-*", "model-context-window-exceeded-2*",
            "output-128k-2*", "output-300k-2*", "pdfs-2*", "per-turn-control-2*", "prompt-caching-*",
            "redact-thinking-2*", "structured-outputs-2*", "task-budgets-2*", "thinking-binding-controls-2*",
            "thinking-display-*", "thinking-token-count-2*", "token-counting-2*", "token-efficient-tools-2*",
            "tool-search-tool-2*"),
    },
};

/* Others could choose another account, or make a router in front of the provider send the call elsewhere. */
static const char *const caller_headers[] = {
    "accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta",
    "originator", "session-id", "thread-id", "x-app", "x-client-request-id", "x-claude-code-*", "x-codex-*",
    "x-openai-*", "x-stainless-*", NULL};
/* clang-format on */

const ModelProvider *model_provider(ModelApi api) {
    return &providers[api];
}

bool model_list_has(Texts list, const char *name) {
    for (size_t i = 0; name && i < list.count; i++) {
        const char *entry = list.items[i];
        if (text_ends_with(entry, "*") ? strncmp(entry, name, strlen(entry) - 1) == 0
                                       : text_equal(entry, name))
            return true;
    }
    return false;
}

bool model_header_allowed(const char *name) {
    return model_list_has(texts_of(caller_headers), name);
}

int model_problem_adapt(ModelApi api, Json *problem, bool *final) {
    int status = (int)json_int_or(json_get(problem, "status"), 500);
    *final = status < 500 && status != 429;
    if (*final && providers[api].refusal_status)
        status = providers[api].refusal_status;
    const char *reason = json_get_text(problem, "reason"), *detail = json_get_text(problem, "detail");
    json_set_int(problem, "status", status);
    json_set_text(problem, "type", "error");
    Json *error = json_set_object(problem, "error");
    json_set_text(error, "type",
                  status == 400   ? "invalid_request_error"
                  : status == 429 ? "rate_limit_error"
                  : *final        ? "permission_error"
                                  : "api_error");
    json_set_text(error, "code", reason);
    json_set_text(error, "message",
                  text_format(problem->arena, "capgate: %s: %s", reason, detail ? detail : ""));
    return status;
}
