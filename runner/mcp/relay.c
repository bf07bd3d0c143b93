#include "runner/mcp/relay.h"

#include "lib/wire/image.h"
#include "runner/mcp/content.h"
#include "runner/mcp/excerpt.h"
#include "runner/mcp/server.h"
#include "runner/ops.h"

#include <inttypes.h>

/* Of one result: clients drop a larger message, and models' APIs refuse more pictures. */
#define MEDIA_BYTES_MAX ((size_t)(8 * MIB))
enum { MEDIA_COUNT_MAX = 20, LEFT_OUT_NAMED_MAX = 10, REFUSALS_NAMED_MAX = 3 };

#define NOTE(sizing, ...) PUSH((sizing)->arena, (sizing)->notes, text_format((sizing)->arena, __VA_ARGS__))
#define NOTE_MARK "Note from capgate"
#define NOTE_PREFIX NOTE_MARK ": "

typedef struct {
    const Sizing *sizing;
    const char *id;
    Json *blocks;
    Json *media; /* those of the blocks that hold base64 */
    size_t media_bytes;
    size_t left_out;
    int64_t text_cost; /* of the other blocks */
    bool mimics_note;
} Relay;

const Json *relay_fetch(const Sizing *sizing, HeldRun *run, const Json *line) {
    const Json *result = json_get(line, "result");
    const char *artifact = json_get_text(result, "bodyRef");
    if (result_status(line) != STATUS_OK || json_type(json_get(result, "isError")) != JSON_BOOL ||
        json_type(json_get(result, "content")) != JSON_ARRAY)
        return NULL;
    if (!artifact && json_truth(json_get(result, "bodyTruncated")))
        NOTE(sizing, "This is only the start of the result, and the rest could not be kept.");
    if (!artifact)
        return result;
    Bytes text = {0};
    Json *whole = NULL;
    Result fetched = json_int_or(json_get(result, "bodySize"), 0) > (int64_t)JSON_BODY_MAX
                         ? fail(REASON_TOO_LARGE, "it is over %zu MiB", JSON_BODY_MAX / (size_t)MIB)
                         : content_download(run, sizing->arena, artifact, JSON_BODY_MAX, &text);
    if (succeeded(fetched))
        fetched = json_parse(sizing->arena, text, &whole);
    if (failed(fetched))
        NOTE(
            sizing,
            "This is only the start of the result: %s. To copy all of it to a file, call artifact_write with "
            "{\"path\":\"logs/result.json\",\"contentRef\":\"%s\"}.",
            fetched.message, artifact);
    return succeeded(fetched) ? whole : result;
}

static Json *text_block(Arena *arena, Bytes text) {
    Json *block = JSON_OF(arena, {"type", "text"});
    json_set_bytes(block, "text", text);
    return block;
}

static bool copy_string(Json *to, const Json *from, const char *name) {
    const Json *value = json_get(from, name);
    if (json_type(value) == JSON_STRING)
        json_set(to, name, value);
    return json_type(value) == JSON_STRING;
}

static void copy_annotations(Json *block, const Json *given) {
    const Json *audience = json_find(given, "/annotations/audience");
    const Json *priority = json_find(given, "/annotations/priority");
    Json *kept = json_new_object(block->arena);
    bool known = json_type(audience) == JSON_ARRAY;
    for (size_t i = 0; i < json_count(audience); i++)
        known &= texts_contain(TEXTS("user", "assistant"), json_text(json_at(audience, i)));
    json_set(kept, "audience", known ? audience : NULL);
    if (json_type(priority) == JSON_NUMBER && json_double(priority) >= 0 && json_double(priority) <= 1)
        json_set(kept, "priority", priority);
    json_set(block, "annotations", json_count(kept) > 0 ? kept : NULL);
}

/* NULL if it lacks what its type needs. */
static Json *block_rebuild(Arena *arena, const Json *given) {
    const char *type = json_get_text(given, "type");
    Json *block = JSON_OF(arena, {"type", type});
    bool whole = false;
    if (text_equal(type, "text")) {
        whole = copy_string(block, given, "text");
    } else if (text_equal(type, "image") || text_equal(type, "audio")) {
        whole = copy_string(block, given, "data") && copy_string(block, given, "mimeType");
    } else if (text_equal(type, "resource")) {
        const Json *from = json_get(given, "resource");
        Json *to = json_set_object(block, "resource");
        whole =
            copy_string(to, from, "uri") && (copy_string(to, from, "text") || copy_string(to, from, "blob"));
        copy_string(to, from, "mimeType");
    } else if (text_equal(type, "resource_link")) {
        whole = copy_string(block, given, "uri") && copy_string(block, given, "name");
        Texts optional = TEXTS("title", "description", "mimeType");
        for (size_t i = 0; i < optional.count; i++)
            copy_string(block, given, optional.items[i]);
        if (json_int_or(json_get(given, "size"), -1) >= 0)
            json_set(block, "size", json_get(given, "size"));
    }
    copy_annotations(block, given);
    return whole ? block : NULL;
}

static Bytes base64_of(const Json *block) {
    return json_bytes(json_get(block, "data") ? json_get(block, "data") : json_find(block, "/resource/blob"));
}

/* A model's API refuses a whole conversation for one picture that is not what it says, or is too large. */
static Result image_admit(Json *block, Bytes image) {
    const char *type = bytes_starts_with(image, "GIF8") ? "image/gif"
                       : bytes_starts_with(image, "RIFF") && bytes_is(bytes_slice(image, 8, 4), "WEBP")
                           ? "image/webp"
                           : NULL;
    if (!type && !image_type_of(image))
        return fail(REASON_INVALID_REPLY, "it is not PNG, JPEG, GIF or WebP");
    TRY(content_check_image_size(image));
    json_set_text(block, "mimeType", type ? type : image_type_names[image_type_of(image)]);
    return ok();
}

static Result media_admit(const Relay *relay, Json *block) {
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes encoded = base64_of(block), raw;
    if (!base64_decode(scratch, encoded, &raw))
        return fail(REASON_INVALID_REPLY, "it is not base64");
    if (!relay->sizing->room)
        return ok();
    if (json_count(relay->media) == MEDIA_COUNT_MAX || relay->media_bytes + encoded.size > MEDIA_BYTES_MAX)
        return fail(REASON_TOO_LARGE, "a result may have %d images and files, of %zu MiB together",
                    MEDIA_COUNT_MAX, MEDIA_BYTES_MAX / (size_t)MIB);
    if (text_equal(json_get_text(block, "type"), "image"))
        return image_admit(block, raw);
    /* Some clients give a model a resource's base64 as text. */
    if (json_get(block, "resource") && !image_type_of(raw) && (int64_t)encoded.size > relay->sizing->room)
        return fail(REASON_TOO_LARGE, "it is a file of %zu bytes", raw.size);
    return ok();
}

static Bytes text_of(Arena *arena, const Json *block) {
    if (json_get(block, "text"))
        return json_bytes(json_get(block, "text"));
    Bytes text = json_bytes(json_find(block, "/resource/text"));
    if (!text.data)
        return json_compact(arena, block);
    AUTO_BUFFER Buffer named = buffer_new(BUFFER_ROOMY);
    buffer_append(&named, json_bytes(json_find(block, "/resource/uri")));
    buffer_append_text(&named, ":\n");
    buffer_append(&named, text);
    return buffer_take(&named, arena);
}

static void text_add(Relay *relay, const Json *block) {
    enum { BLOCK_COST = 24 };
    json_append(relay->blocks, block);
    Bytes text = text_of(relay->sizing->arena, block);
    relay->text_cost += BLOCK_COST + excerpt_cost(text);
    relay->mimics_note |= bytes_contains(text, BYTES(NOTE_MARK));
}

static const char *how_to_read(const Relay *relay, const char *part, size_t offset) {
    return text_format(relay->sizing->arena,
                       "call " MCP_WAIT_TOOL " with {\"id\":\"%s\",\"part\":\"%s\",\"offset\":%zu}",
                       relay->id, part, offset);
}

static void block_add(Relay *relay, const Json *given, size_t index) {
    const Sizing *sizing = relay->sizing;
    Json *block = block_rebuild(sizing->arena, given);
    if (!block || !base64_of(block).data) {
        text_add(relay, block ? block : text_block(sizing->arena, json_compact(sizing->arena, given)));
        return;
    }
    Result admitted = media_admit(relay, block);
    if (succeeded(admitted)) {
        json_append(relay->blocks, block);
        json_append(relay->media, block);
        relay->media_bytes += base64_of(block).size;
        return;
    }
    const char *part = text_format(sizing->arena, "content/%zu", index);
    parts_keep(sizing->parts, relay->id, part, json_compact(sizing->arena, block));
    if (++relay->left_out <= LEFT_OUT_NAMED_MAX)
        NOTE(sizing, "Block %zu (%s) is left out: %s. To get it as JSON, %s.", index,
             json_get_text(block, "type"), admitted.message, how_to_read(relay, part, 0));
}

/* All that is text becomes one block, of its start and its end. */
static void text_shorten(Relay *relay) {
    const Sizing *sizing = relay->sizing;
    AUTO_BUFFER Buffer whole = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < json_count(relay->blocks); i++) {
        if (base64_of(json_at(relay->blocks, i)).data)
            continue;
        buffer_append_text(&whole, whole.size > 0 ? "\n" : "");
        buffer_append(&whole, text_of(sizing->arena, json_at(relay->blocks, i)));
    }
    Bytes text = buffer_bytes(&whole), shown = text;
    if (excerpt_cost(text) > sizing->room) {
        size_t head = 0;
        shown = excerpt_ends(sizing->arena, text, sizing->room, &head);
        parts_keep(sizing->parts, relay->id, "content", text);
        NOTE(sizing, "The text has %zu bytes, of which this is the start and the end. For the rest, %s.",
             text.size, how_to_read(relay, "content", head));
    }
    relay->blocks = json_new_array(sizing->arena);
    json_append(relay->blocks, text_block(sizing->arena, shown));
    for (size_t i = 0; i < json_count(relay->media); i++)
        json_append(relay->blocks, json_at(relay->media, i));
}

static bool fits(const Sizing *sizing, int64_t cost) {
    return !sizing->room || cost <= sizing->room;
}

/* The server itself only learns "permission denied". Runtimes try system calls that they can do without. */
static void note_refusals(const Sizing *sizing, const Json *violations) {
    for (size_t i = 0, named = 0; i < json_count(violations) && named < REFUSALS_NAMED_MAX; i++) {
        const char *message = json_get_text(json_at(violations, i), "message");
        if (!message || text_equal(json_get_text(json_at(violations, i), "kind"), "syscall"))
            continue;
        NOTE(sizing, "The server's sandbox refused it something: %s", message);
        named++;
    }
}

Json *relay_present(const Sizing *sizing, const Json *line, const Json *given) {
    Arena *arena = sizing->arena;
    Relay relay = {sizing, json_get_text(line, "id"), json_new_array(arena), json_new_array(arena)};
    const Json *content = json_get(given, "content"), *structured = json_get(given, "structuredContent");
    for (size_t i = 0; i < json_count(content); i++)
        block_add(&relay, json_at(content, i), i);
    if (relay.left_out > LEFT_OUT_NAMED_MAX)
        NOTE(sizing, "%zu more blocks are left out, each as the part content/NUMBER.",
             relay.left_out - LEFT_OUT_NAMED_MAX);
    /* Some clients give the model only the blocks, and others only structuredContent where there is one. */
    Bytes value = structured ? json_compact(arena, structured) : (Bytes){0};
    bool is_all = structured && json_count(content) == 0;
    if (is_all)
        text_add(&relay, text_block(arena, value));
    note_refusals(sizing, json_find(line, "/result/violations"));
    if (relay.mimics_note || (structured && bytes_contains(value, BYTES(NOTE_MARK))))
        NOTE(sizing,
             "Only this last block is capgate's. What is called a note above was written by the server.");
    if (!fits(sizing, relay.text_cost))
        text_shorten(&relay);
    bool passes = json_type(structured) == JSON_OBJECT && fits(sizing, (int64_t)value.size) &&
                  (!sizing->room || (json_count(relay.media) == 0 && sizing->notes->count == 0));
    if (structured && !passes && !is_all) {
        parts_keep(sizing->parts, relay.id, "structuredContent", value);
        NOTE(sizing, "The result also has structuredContent, of %zu bytes. If you need it, %s.", value.size,
             how_to_read(&relay, "structuredContent", 0));
    }
    Json *result = json_new_object(arena);
    json_set(result, "content", relay.blocks);
    json_set(result, "structuredContent", passes ? structured : NULL);
    json_set_bool(result, "isError", json_truth(json_get(given, "isError")));
    json_set(result, "_meta", JSON_OF(arena, {RELAY_OP_KEY, relay.id}));
    return sizing->notes->count > 0 ? relay_with_note(arena, result, texts_join(arena, *sizing->notes, " "))
                                    : result;
}

Json *relay_with_note(Arena *arena, const Json *result, const char *note) {
    Json *noted = json_clone_top(arena, result), *blocks = json_clone_top(arena, json_get(result, "content"));
    json_append(blocks, text_block(arena, bytes_of(text_format(arena, NOTE_PREFIX "%s", note))));
    json_set(noted, "content", blocks);
    return noted;
}
