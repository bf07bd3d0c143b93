#include "proxy/model_usage.h"

#include "lib/wire/json_reader.h"

#include <string.h>

#define USAGE_SIZE_MAX ((size_t)(256 * KIB))
/* Far past any model, and small enough to add up. */
#define COUNT_MAX INT64_C(1000000000000)

static bool is_json(Bytes text) {
    JsonReader reader = json_reader(text, JSON_DEPTH_MAX);
    reader.lenient = true;
    JsonToken token;
    if (json_read_value(&reader, &token))
        json_read_rest(&reader, &token);
    return succeeded(json_read_end(&reader));
}

/* Leaves *count as it is unless the pointer names one. */
static bool take_count(const Json *usage, const char *pointer, int64_t *count) {
    int64_t value = json_int_or(json_find(usage, pointer), -1);
    if (value < 0 || value > COUNT_MAX)
        return false;
    *count = value;
    return true;
}

/* These are not in the other counts. */
static void take_compactions(UsageReader *reader, const Json *iterations) {
    if (json_count(iterations) > 0)
        reader->compaction_input = reader->compaction_output = 0;
    for (size_t i = 0; i < json_count(iterations); i++) {
        const Json *iteration = json_at(iterations, i);
        if (!text_equal(json_get_text(iteration, "type"), "compaction"))
            continue;
        int64_t plain = 0, written = 0, read = 0, output = 0;
        take_count(iteration, "/input_tokens", &plain);
        take_count(iteration, "/cache_creation_input_tokens", &written);
        take_count(iteration, "/cache_read_input_tokens", &read);
        take_count(iteration, "/output_tokens", &output);
        reader->compaction_input += plain + written + read;
        reader->compaction_output += output;
    }
}

/* Says whether the text is an object with the count of the input or of the output. */
static bool take_usage(UsageReader *reader, Bytes text) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *usage = NULL;
    if (!bytes_starts_with(text, "{") || text.size > USAGE_SIZE_MAX ||
        failed(json_parse(arena, text, &usage)))
        return false;
    bool input = take_count(usage, "/input_tokens", &reader->plain_input) ||
                 take_count(usage, "/prompt_tokens", &reader->plain_input);
    bool output = take_count(usage, "/output_tokens", &reader->plain_output) ||
                  take_count(usage, "/completion_tokens", &reader->plain_output);
    take_count(usage, "/cache_creation_input_tokens", &reader->cache_writes);
    take_count(usage, "/cache_read_input_tokens", &reader->cache_reads);
    take_compactions(reader, json_get(usage, "iterations"));

    /* OpenAI's count of the input has the cached tokens in it, and Anthropic's has not. */
    ModelUsage *total = &reader->usage;
    bool included = take_count(usage, "/input_tokens_details/cached_tokens", &total->cached_input_tokens) ||
                    take_count(usage, "/prompt_tokens_details/cached_tokens", &total->cached_input_tokens);
    if (!included)
        total->cached_input_tokens = reader->cache_reads;
    total->input_tokens = reader->plain_input + reader->compaction_input +
                          (included ? 0 : reader->cache_writes + reader->cache_reads);
    total->output_tokens = reader->plain_output + reader->compaction_output;
    reader->counted |= total->input_tokens > 0; /* a server that did not count may say 0 */
    return input || output;
}

static Bytes data_of(Bytes line) {
    return bytes_starts_with(line, "data:") ? bytes_trim(bytes_slice(line, strlen("data:"), SIZE_MAX))
                                            : (Bytes){0};
}

static bool has_usage(Bytes data) {
    return data.data && bytes_contains(data, BYTES("\"usage\"")) && is_json(data);
}

static bool lacks_choices(Bytes data) {
    Bytes choices = json_find_encoded(data, "/choices");
    return bytes_starts_with(choices, "[") && json_count_encoded(choices) == 0;
}

static void read_line(UsageReader *reader, Bytes line) {
    Bytes data = data_of(line);
    bool last = bytes_is(data, "[DONE]");
    if (has_usage(data)) {
        Bytes type = json_find_encoded(data, "/type");
        if (bytes_is(type, "\"response.completed\"") || bytes_is(type, "\"response.incomplete\"") ||
            bytes_is(type, "\"response.failed\""))
            last = take_usage(reader, json_find_encoded(data, "/response/usage"));
        else if (bytes_is(type, "\"message_start\""))
            take_usage(reader, json_find_encoded(data, "/message/usage"));
        else if (take_usage(reader, json_find_encoded(data, "/usage")))
            last = bytes_is(type, "\"message_delta\"") || lacks_choices(data);
    }
    reader->usage.final |= last && reader->counted;
}

void usage_read(UsageReader *reader, Bytes reply, bool whole) {
    Bytes fresh = bytes_trim(bytes_slice(reply, reader->seen, SIZE_MAX));
    if (!reader->begun && fresh.size > 0) {
        reader->begun = true;
        reader->is_object = fresh.data[0] == '{';
    }
    if (reader->is_object) {
        reader->seen = reply.size;
        if (whole && is_json(reply))
            reader->usage.final = take_usage(reader, json_find_encoded(reply, "/usage")) && reader->counted;
        return;
    }
    while (reader->seen < reply.size) {
        const char *end = memchr(reply.data + reader->seen, '\n', reply.size - reader->seen);
        reader->seen = end ? (size_t)(end + 1 - reply.data) : reply.size;
        if (!end)
            break;
        read_line(reader, bytes_slice(reply, reader->line_start, reader->seen - reader->line_start));
        reader->line_start = reader->seen;
    }
    if (whole)
        read_line(reader, bytes_slice(reply, reader->line_start, SIZE_MAX));
}

size_t usage_read_cost(const UsageReader *reader, Bytes reply, bool whole) {
    bool ends_line = !reader->is_object && memchr(reply.data + reader->seen, '\n', reply.size - reader->seen);
    return whole || ends_line ? reply.size - reader->line_start : 0;
}

bool usage_fills_line(Bytes line) {
    Bytes data = data_of(line);
    return has_usage(data) && lacks_choices(data) &&
           bytes_starts_with(json_find_encoded(data, "/usage"), "{");
}
