#include "proxy/answer.h"

#include "lib/wire/json_reader.h"
#include "proxy/redact.h"

enum { CALLS_MAX = 256, VALUES_MAX = 20000 };

typedef struct {
    int64_t index; /* by which a stream names it */
    Buffer name, arguments;
} AnswerCall;

typedef struct {
    Buffer text;
    AnswerCall *calls;
    size_t call_count;
    bool unreadable;
} Answer;

static void answer_cleanup(Answer *answer) {
    buffer_free(&answer->text);
    for (size_t i = 0; i < answer->call_count; i++) {
        buffer_free(&answer->calls[i].name);
        buffer_free(&answer->calls[i].arguments);
    }
}

static void append(Buffer *out, const Json *value) {
    if (json_bytes(value).size > 0)
        buffer_append(out, json_bytes(value));
    else if (json_count(value) > 0)
        json_write(out, value);
}

/* Adds to the call with that index. Without an index, it is a new one. */
static void take_call(Answer *answer, const Json *index, const Json *name, const Json *arguments) {
    int64_t wanted = json_int_or(index, -1);
    size_t at = wanted < 0 ? answer->call_count : 0;
    while (at < answer->call_count && answer->calls[at].index != wanted)
        at++;
    if (at == CALLS_MAX) {
        answer->unreadable = true;
        return;
    }
    if (at == answer->call_count)
        answer->calls[answer->call_count++] =
            (AnswerCall){wanted, buffer_new(BUFFER_ROOMY), buffer_new(BUFFER_ROOMY)};
    append(&answer->calls[at].name, name);
    append(&answer->calls[at].arguments, arguments);
}

static const Json *first_of(const Json *object, Texts keys) {
    for (size_t i = 0; i < keys.count; i++)
        if (json_get(object, keys.items[i]))
            return json_get(object, keys.items[i]);
    return NULL;
}

/* One of Anthropic's content blocks, or an output item of OpenAI's Responses. */
static void take_item(Answer *answer, const Json *item, const Json *index) {
    const Json *arguments = first_of(item, TEXTS("arguments", "input", "action", "operation"));
    if (arguments)
        take_call(answer, index, first_of(item, TEXTS("name", "type")), arguments);
    append(&answer->text, first_of(item, TEXTS("text", "refusal")));
    const Json *content = json_get(item, "content");
    for (size_t i = 0; text_equal(json_get_text(item, "type"), "message") && i < json_count(content); i++)
        take_item(answer, json_at(content, i), NULL);
}

/* One of OpenAI's chat completions, or a piece of one. */
static void take_choice(Answer *answer, const Json *choice) {
    const Json *message = first_of(choice, TEXTS("message", "delta")),
               *calls = json_get(message, "tool_calls");
    answer->unreadable |= json_int_or(json_get(choice, "index"), 0) != 0; /* one of several answers */
    append(&answer->text, json_get(message, "content"));
    append(&answer->text, json_get(message, "refusal"));
    for (size_t i = 0; i < json_count(calls); i++) {
        const Json *call = json_at(calls, i), *called = first_of(call, TEXTS("function", "custom"));
        take_call(answer, json_get(call, "index"), json_get(called, "name"),
                  first_of(called, TEXTS("arguments", "input")));
    }
}

static void take_document(Answer *answer, Bytes text) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *document = NULL;
    if (json_count_values(text) > VALUES_MAX || failed(json_parse(arena, text, &document))) {
        answer->unreadable = true;
        return;
    }
    const char *type = json_get_text(document, "type");
    const Json *index = json_get(document, "index"), *delta = json_get(document, "delta");
    const Json *choices = json_get(document, "choices"),
               *items = first_of(document, TEXTS("output", "content"));
    answer->unreadable |= json_count(json_get(document, "error")) > 0 || text_equal(type, "error") ||
                          text_equal(type, "response.failed");
    for (size_t i = 0; i < json_count(choices); i++)
        take_choice(answer, json_at(choices, i));
    for (size_t i = 0; i < json_count(items); i++)
        take_item(answer, json_at(items, i), NULL);
    if (text_equal(type, "response.output_item.done"))
        take_item(answer, json_get(document, "item"), NULL);
    if (text_equal(type, "content_block_start"))
        take_item(answer, json_get(document, "content_block"), index);
    if (text_equal(type, "content_block_delta"))
        append(&answer->text, json_get(delta, "text"));
    if (text_equal(type, "content_block_delta") && json_get(delta, "partial_json"))
        take_call(answer, index, NULL, json_get(delta, "partial_json"));
}

static void take_reply(Answer *answer, Bytes reply) {
    if (bytes_starts_with(bytes_trim(reply), "{")) {
        take_document(answer, reply);
        return;
    }
    for (Bytes line; !answer->unreadable && bytes_split(&reply, '\n', &line);) {
        Bytes data = bytes_trim(bytes_slice(line, sizeof "data:" - 1, SIZE_MAX));
        if (bytes_starts_with(line, "data:") && data.size > 0 && !bytes_is(data, "[DONE]"))
            take_document(answer, data);
    }
}

static Bytes cleaned(Arena *arena, const Buffer *text, const Scrubber *scrubber, uint32_t patterns) {
    return redact_text(arena, patterns, scrub_text(arena, scrubber, buffer_bytes(text)));
}

Json *answer_read(Arena *arena, Bytes reply, const Scrubber *scrubber, uint32_t patterns, size_t most) {
    AUTO_ARENA Arena *scratch = arena_new();
    __attribute__((cleanup(answer_cleanup)))
    Answer answer = {buffer_new(BUFFER_ROOMY), NEW_ARRAY(scratch, AnswerCall, CALLS_MAX)};
    take_reply(&answer, reply);
    size_t size = answer.text.size;
    for (size_t i = 0; i < answer.call_count; i++)
        size += answer.calls[i].name.size + answer.calls[i].arguments.size;
    if (answer.unreadable || size == 0 || size > most)
        return NULL;
    Json *kept = json_new_object(arena);
    json_set_bytes(kept, "text", cleaned(scratch, &answer.text, scrubber, patterns));
    Json *calls = json_set_array(kept, "toolCalls");
    for (size_t i = 0; i < answer.call_count; i++) {
        Json *call = json_append_object(calls);
        json_set_bytes(call, "name", cleaned(scratch, &answer.calls[i].name, scrubber, patterns));
        json_set_bytes(call, "arguments", cleaned(scratch, &answer.calls[i].arguments, scrubber, patterns));
    }
    return kept;
}
