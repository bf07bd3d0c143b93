#include "proxy/mcp_result.h"

#include "lib/base/clock.h"
#include "lib/wire/json_reader.h"
#include "lib/wire/mcp_peer.h"
#include "proxy/selector.h"

#define WITHHELD "[withheld: this tool redacts by field, and this is not JSON]"
#define MISMATCHED "[withheld: the fields that this tool redacts are found only in structuredContent]"
#define PREVIEW_MAX ((size_t)(4 * KIB))
#define WORDS_SHOWN_MAX ((size_t)KIB)
enum { ROOM_GROWTH = 4, ROOM_WAIT_MS = 30000 };

typedef struct {
    const Redaction *redaction;
    const Scrubber *scrubber;
    size_t room;
    Buffer out;
    bool texts_withheld;
} Rewriting;

static void write_key(Rewriting *job, const char *key) {
    bool first = job->out.size > 0 && job->out.data[job->out.size - 1] == '{';
    buffer_printf(&job->out, "%s\"%s\":", first ? "" : ",", key);
}

static Result clean_json(const Rewriting *job, const Redaction *redaction, Bytes json, Buffer *clean) {
    TRY(redact_json(redaction, job->scrubber, json, clean));
    redact_keep(redaction, clean);
    return ok();
}

static Result write_json(Rewriting *job, const Redaction *redaction, Bytes json) {
    AUTO_BUFFER Buffer clean = buffer_new(job->room);
    TRY(clean_json(job, redaction, json, &clean));
    buffer_append(&job->out, buffer_bytes(&clean));
    return ok();
}

/* Replaces *text, which then lies in one of the two buffers, if it holds a secret or a pattern. */
static Result clean_bytes(const Rewriting *job, uint32_t patterns, Bytes *text, Buffer *scrubbed,
                          Buffer *masked) {
    if (scrub_into(job->scrubber, *text, scrubbed) > 0)
        *text = buffer_bytes(scrubbed);
    if (patterns && redact_into(patterns, *text, masked) > 0)
        *text = buffer_bytes(masked);
    return scrubbed->overflowed || masked->overflowed ? fail_plainly(REASON_TOO_LARGE) : ok();
}

static bool looks_like_json(Bytes text) {
    return bytes_starts_with(bytes_trim(text), "{") || bytes_starts_with(bytes_trim(text), "[");
}

/* JSON is written anew only for a tool that redacts: otherwise a file that it reads must keep its layout. */
static Result write_text(Rewriting *job, Bytes json) {
    AUTO_ARENA Arena *scratch = arena_new();
    AUTO_BUFFER Buffer first = buffer_new(job->room);
    AUTO_BUFFER Buffer second = buffer_new(job->room);
    Bytes text = mcp_string(scratch, json, SIZE_MAX);
    if (!text.data)
        return fail_plainly(REASON_INVALID_REPLY);
    if (job->texts_withheld)
        text = BYTES(MISMATCHED);
    bool by_field = redaction_names_fields(job->redaction);
    Result as_json = (by_field || job->redaction->patterns) && looks_like_json(text)
                         ? clean_json(job, job->redaction, text, &first)
                         : fail_plainly(REASON_INVALID_REPLY);
    if (as_json.reason == REASON_TOO_LARGE)
        return as_json;
    if (succeeded(as_json))
        text = buffer_bytes(&first);
    else if (by_field)
        text = job->texts_withheld ? text : BYTES(WITHHELD);
    else
        TRY(clean_bytes(job, job->redaction->patterns, &text, &first, &second));
    buffer_append_quoted(&job->out, text);
    return ok();
}

/* Base64 as clients read it: broken into lines, without padding, or in the alphabet for URLs. */
static bool decode_loosely(Arena *arena, Bytes written, Bytes *bytes) {
    AUTO_ARENA Arena *scratch = arena_new();
    char *plain = arena_alloc(scratch, written.size + 4, 1);
    size_t size = 0;
    for (size_t i = 0; i < written.size; i++) {
        char letter = written.data[i];
        if (letter != '\r' && letter != '\n' && letter != '=')
            plain[size++] = (char)(letter == '-' ? '+' : letter == '_' ? '/' : letter);
    }
    while (size % 4)
        plain[size++] = '=';
    return base64_decode(arena, (Bytes){plain, size}, bytes);
}

/* It is cleaned as the bytes that it stands for, since a pattern could match in base64 by chance. */
static Result write_base64(Rewriting *job, Bytes json, uint32_t patterns) {
    AUTO_ARENA Arena *scratch = arena_new();
    AUTO_BUFFER Buffer scrubbed = buffer_new(job->room / 2);
    AUTO_BUFFER Buffer masked = buffer_new(job->room / 2);
    Bytes written = mcp_string(scratch, json, SIZE_MAX), given;
    if (!written.data || !decode_loosely(scratch, written, &given))
        return write_text(job, json);
    Bytes bytes = given;
    TRY(clean_bytes(job, patterns, &bytes, &scrubbed, &masked));
    if (bytes.data != given.data)
        written = bytes_of(base64_encode(scratch, bytes));
    buffer_append_quoted(&job->out, scrub_text(scratch, job->scrubber, written));
    return ok();
}

/* A block, or the resource inside one. Members that MCP does not define, and `_meta`, are left out. */
static Result write_block(Rewriting *job, Bytes block, bool outermost) {
    enum { TYPE, TEXT, RESOURCE, DATA, BLOB, URI, MIME_TYPE, MEMBERS = 12 };
    Texts names = TEXTS("type", "text", "resource", "data", "blob", "uri", "mimeType", "name", "title",
                        "description", "size", "annotations");
    Bytes members[MEMBERS];
    if (!mcp_members(block, names, members) || (outermost && !bytes_starts_with(members[TYPE], "\"")))
        return fail_plainly(REASON_INVALID_REPLY);
    if (redaction_names_fields(job->redaction)) {
        if (members[RESOURCE].data)
            mcp_members(members[RESOURCE], TEXTS("text"), &members[TEXT]);
        buffer_append_text(&job->out, "{\"type\":\"text\",\"text\":");
        TRY(write_text(job, members[TEXT].data ? members[TEXT] : BYTES("\"\"")));
        buffer_append_byte(&job->out, '}');
        return ok();
    }
    buffer_append_byte(&job->out, '{');
    for (size_t i = 0; i < MEMBERS; i++) {
        if (!members[i].data || bytes_is(members[i], "null") || (i == RESOURCE && !outermost))
            continue;
        write_key(job, names.items[i]);
        TRY(i == TEXT       ? write_text(job, members[i])
            : i == RESOURCE ? write_block(job, members[i], false)
            : i == DATA     ? write_base64(job, members[i], 0)
            : i == BLOB     ? write_base64(job, members[i], job->redaction->patterns)
                            : write_json(job, job->redaction, members[i]));
    }
    buffer_append_byte(&job->out, '}');
    return ok();
}

typedef struct {
    JsonReader reader;
    JsonToken list;
} Blocks;

static Blocks blocks_of(Bytes content) {
    Blocks blocks = {json_reader(content.data ? content : BYTES("[]"), JSON_DEPTH_MAX)};
    blocks.reader.lenient = true;
    json_read_value(&blocks.reader, &blocks.list);
    return blocks;
}

static bool next_block(Blocks *blocks, Bytes *block) {
    JsonToken key, value;
    if (blocks->list.type != JSON_ARRAY || !json_read_member(&blocks->reader, &blocks->list, &key) ||
        !json_read_value(&blocks->reader, &value))
        return false;
    *block = json_read_rest(&blocks->reader, &value);
    return true;
}

enum { CONTENT, STRUCTURED, IS_ERROR, RESULT_MEMBERS };

static bool result_members(Bytes result, Bytes *members) {
    return mcp_members(result, TEXTS("content", "structuredContent", "isError"), members);
}

static bool has_hidden_field(const Redaction *redaction, Bytes json) {
    const Texts lists[] = {redaction->drop, redaction->mask};
    for (size_t i = 0; looks_like_json(json) && i < COUNT(lists); i++)
        for (size_t k = 0; k < lists[i].count; k++)
            if (selector_first(lists[i].items[k], json, JSON_ABSENT).data)
                return true;
    return false;
}

static bool texts_have_hidden_field(const Redaction *redaction, Blocks blocks) {
    for (Bytes block; next_block(&blocks, &block);) {
        AUTO_ARENA Arena *scratch = arena_new();
        Bytes members[2];
        if (mcp_members(block, TEXTS("text", "resource"), members) && members[1].data)
            mcp_members(members[1], TEXTS("text"), members);
        Bytes text = mcp_string(scratch, members[0], SIZE_MAX);
        if (text.data && has_hidden_field(redaction, text))
            return true;
    }
    return false;
}

static Result write_result(Rewriting *job, Bytes result) {
    Bytes members[RESULT_MEMBERS], block;
    if (!result_members(result, members))
        return fail_plainly(REASON_INVALID_REPLY);
    Blocks blocks = blocks_of(members[CONTENT]);
    if (blocks.list.type != JSON_ARRAY && blocks.list.type != JSON_NULL)
        return fail_plainly(REASON_INVALID_REPLY);
    /* The two copies of the data may differ in shape: many servers wrap one as {"result": ...}. So if the
     * fields to hide are found in only one, the other is not shown. */
    bool compared = members[STRUCTURED].data && job->redaction->drop.count + job->redaction->mask.count > 0;
    bool in_structured = compared && has_hidden_field(job->redaction, members[STRUCTURED]);
    bool in_texts = compared && texts_have_hidden_field(job->redaction, blocks);
    job->texts_withheld = in_structured && !in_texts;
    buffer_append_text(&job->out, "{\"content\":[");
    while (!job->out.overflowed && next_block(&blocks, &block)) {
        if (blocks.list.count > 1)
            buffer_append_byte(&job->out, ',');
        TRY(write_block(job, block, true));
    }
    buffer_append_byte(&job->out, ']');
    if (members[STRUCTURED].data) {
        write_key(job, "structuredContent");
        bool fieldless = (in_texts && !in_structured) ||
                         (redaction_names_fields(job->redaction) && !looks_like_json(members[STRUCTURED]));
        TRY(write_json(job, job->redaction, fieldless ? BYTES("null") : members[STRUCTURED]));
    }
    buffer_printf(&job->out, ",\"isError\":%s}", bytes_is(members[IS_ERROR], "true") ? "true" : "false");
    return job->out.overflowed ? fail_plainly(REASON_TOO_LARGE) : ok();
}

Result mcp_result_rewrite(Arena *arena, const Redaction *redaction, const Scrubber *scrubber, Bytes result,
                          size_t room, Bytes *clean) {
    if (result.size > room)
        return fail_plainly(REASON_TOO_LARGE);
    Rewriting job = {redaction, scrubber, room, buffer_new(room)};
    Result written = write_result(&job, result);
    if (succeeded(written))
        *clean = buffer_take(&job.out, arena);
    buffer_free(&job.out);
    if (written.reason == REASON_INVALID_REPLY)
        return fail(REASON_INVALID_REPLY, "The MCP server's result is not a list of content blocks.");
    return written;
}

typedef struct {
    Arena *arena;
    const Redaction *redaction;
    const Scrubber *scrubber;
    Bytes result;
    size_t room;
    Bytes clean;
    Result verdict;
} Cleaning;

static void rewrite(void *context) {
    Cleaning *job = context;
    job->verdict =
        mcp_result_rewrite(job->arena, job->redaction, job->scrubber, job->result, job->room, &job->clean);
}

/* Few results grow as they are cleaned, so the room starts small, and one that does is cleaned again. */
Result mcp_result_clean(Arena *arena, MemoryClaim *claim, const Redaction *redaction,
                        const Scrubber *scrubber, Bytes result, Bytes *clean) {
    size_t held = claim_size(claim);
    size_t most = held < claim_max(claim) ? (claim_max(claim) - held) / MCP_CLEANING_COPIES : 0;
    Signal wake = {0};
    const bool cancelled = false;
    for (size_t wanted = result.size + result.size / 4 + 2 * KIB;; wanted *= ROOM_GROWTH) {
        Cleaning job = {NULL, redaction, scrubber, result, wanted < most ? wanted : most};
        TRY(claim_await(claim, held + MCP_CLEANING_COPIES * job.room, monotonic_ms() + ROOM_WAIT_MS, &wake,
                        &cancelled));
        arena_adopt(arena, job.arena = arena_new());
        claim_work(claim, result.size, rewrite, &job);
        claim_set(claim, held + job.clean.size);
        *clean = job.clean;
        if (job.verdict.reason != REASON_TOO_LARGE)
            return job.verdict;
        if (job.room == most)
            return fail(REASON_TOO_LARGE,
                        "Cleaning the MCP server's result takes more than the %zu MiB that the gateway's "
                        "--memory-budget allows one call.",
                        (size_t)(claim_max(claim) / MIB));
    }
}

const char *mcp_words_clean(Arena *arena, const Redaction *redaction, const Scrubber *scrubber,
                            const char *words) {
    if (redaction_names_fields(redaction))
        return WITHHELD;
    Bytes clean = redact_text(arena, redaction->patterns, scrub_text(arena, scrubber, bytes_of(words)));
    clean = bytes_slice(clean, 0, WORDS_SHOWN_MAX);
    return text_from(arena, bytes_slice(clean, 0, utf8_whole_prefix(clean)));
}

Bytes mcp_result_data(Arena *arena, Bytes clean) {
    Bytes structured = json_find_encoded(clean, "/structuredContent");
    if (structured.data)
        return structured;
    Bytes text = mcp_string(arena, json_find_encoded(clean, "/content/0/text"), SIZE_MAX);
    JsonReader reader = json_reader(text, JSON_GIVEN_DEPTH_MAX);
    JsonToken root;
    if (!looks_like_json(text) || !json_read_value(&reader, &root))
        return (Bytes){0};
    json_read_rest(&reader, &root);
    return succeeded(json_read_end(&reader)) ? text : (Bytes){0};
}

/* A clean block starts with its type. */
static bool takes_image(Bytes block, size_t *left) {
    bool taken = bytes_starts_with(block, "{\"type\":\"image\",") && block.size < *left;
    *left -= taken ? block.size + 1 : 0;
    return taken;
}

/* The images that fit, and other blocks until the preview is full, the last of them cut short. */
static Bytes shorten(Arena *arena, Bytes content, size_t preview, size_t images_left) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    Blocks blocks = blocks_of(content);
    buffer_append_byte(&out, '[');
    for (Bytes block; next_block(&blocks, &block);) {
        bool image = takes_image(block, &images_left);
        if (!image && block.size > preview) {
            Bytes text = preview ? mcp_string(arena, json_find_encoded(block, "/text"), preview) : (Bytes){0};
            if (!text.data)
                continue;
            Json *start = JSON_OF(arena, {"type", "text"});
            json_set_bytes(start, "text", text);
            block = json_compact(arena, start);
        }
        if (!image)
            preview -= block.size < preview ? block.size : preview;
        buffer_append_text(&out, out.size > 1 ? "," : "");
        buffer_append(&out, block);
    }
    buffer_append_byte(&out, ']');
    return buffer_take(&out, arena);
}

Json *mcp_result_present(Arena *arena, Bytes clean, size_t limit, size_t images_max, bool *cut) {
    Bytes members[RESULT_MEMBERS], block;
    result_members(clean, members);
    size_t images_left = images_max;
    Blocks blocks = blocks_of(members[CONTENT]);
    while (clean.size > limit && next_block(&blocks, &block))
        takes_image(block, &images_left);
    *cut = clean.size - (images_max - images_left) > limit;
    size_t preview = limit / 2 < PREVIEW_MAX ? limit / 2 : PREVIEW_MAX;
    Json *result = json_new_object(arena);
    json_set(result, "content",
             json_new_encoded(arena, *cut ? shorten(arena, members[CONTENT], preview, images_max)
                                          : members[CONTENT]));
    if (!*cut || members[STRUCTURED].size <= preview)
        json_set(result, "structuredContent", json_new_encoded(arena, members[STRUCTURED]));
    json_set_bool(result, "isError", bytes_is(members[IS_ERROR], "true"));
    if (*cut) {
        json_set_bool(result, "bodyTruncated", true);
        json_set_int(result, "bodySize", (int64_t)clean.size);
    }
    return result;
}
