#include "gateway/approvals/model_call.h"

#include "gateway/approvals/readable.h"
#include "gateway/frame/claims.h"
#include "proxy/conversation.h"

#include <string.h>
#include <sys/param.h>

/* A conversation that was last sent longer ago is shown as new. */
enum { EARLIER_CALLS_MAX = 16, PARTS_SHOWN_MAX = 50, LABEL_MAX = 64 };
#define EARLIER_BYTES_MAX (16 * MIB)
/* Of the text of one message, of one other member, and of all of them. */
#define MESSAGE_SHOWN_MAX ((size_t)(16 * KIB))
#define MEMBER_SHOWN_MAX ((size_t)(2 * KIB))
#define TEXT_SHOWN_MAX ((size_t)(48 * KIB))

typedef struct {
    Arena *arena;
    const Op *op;
    const Json *body; /* NULL unless it is an object */
    Conversation conversation;
    Json *readable;
} ModelRequest;

static void read_parts(void *context) {
    ModelRequest *asked = context;
    asked->conversation = conversation_read(asked->arena, asked->body);
}

static Result read_request(MemoryClaim *claim, size_t size, ModelRequest *asked) {
    const Json *body = asked->op->body;
    if (json_type(body) == JSON_STRING) {
        Result parsed = json_parse_to_read(claim, asked->arena, body->text, &body);
        if (failed(parsed))
            return failure_is_crowding(parsed) ? parsed : ok();
    }
    if (json_type(body) != JSON_OBJECT)
        return ok();
    asked->body = body;
    claim_work(claim, size, read_parts, asked);
    return ok();
}

static Result compare_with(const Request *request, const char *org, OpRecord earlier, ModelRequest *asked,
                           bool *continues) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(claim_more(request->claim, (size_t)earlier.request_size));
    TRY(op_get(request->db, arena, org, earlier.run_id, earlier.id, WITH_REQUEST, &earlier));
    if (!earlier.request.data)
        return ok();
    Op op;
    ModelRequest before = {arena, &op};
    TRY(op_parse_claimed(request->claim, arena, earlier.request, &op));
    TRY(read_request(request->claim, earlier.request.size, &before));
    *continues = conversation_compare(&asked->conversation, &before.conversation);
    return ok();
}

static Result mark_sent(const Request *request, const char *org, const OpRecord *record,
                        ModelRequest *asked) {
    OpRecords earlier;
    TRY(ops_earlier_model_calls(request->db, asked->arena, org, record, EARLIER_CALLS_MAX, &earlier));
    size_t claimed = claim_size(request->claim);
    bool continues = false;
    int64_t bytes_read = 0;
    for (size_t i = 0; i < earlier.count && !continues && bytes_read < EARLIER_BYTES_MAX; i++) {
        TRY(compare_with(request, org, earlier.items[i], asked, &continues));
        claim_set(request->claim, claimed);
        bytes_read += earlier.items[i].request_size;
    }
    return ok();
}

static Bytes shortened(Reading *reading, const ConversationPart *part, size_t *room) {
    Arena *arena = reading->outliner.arena;
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes text = conversation_part_text(scratch, part);
    size_t most = MIN(*room, part->number ? MESSAGE_SHOWN_MAX : MEMBER_SHOWN_MAX);
    size_t size = utf8_whole_prefix(bytes_slice(text, 0, most));
    *room -= size;
    AUTO_BUFFER Buffer shown = buffer_new(BUFFER_ROOMY);
    buffer_append(&shown, bytes_slice(text, 0, size));
    if (size < text.size) {
        buffer_printf(&shown, "\n… and %zu more bytes", text.size - size);
        reading->unfinished = true;
    }
    return buffer_take(&shown, arena);
}

/* The room goes to the last messages first. */
static void show_parts(Reading *reading, const Conversation *conversation) {
    Outliner *outliner = &reading->outliner;
    Arena *arena = outliner->arena;
    struct {
        const ConversationPart *part;
        Bytes text;
    } shown[PARTS_SHOWN_MAX];
    size_t count = 0, room = TEXT_SHOWN_MAX, new_messages = 0, left_out = 0;
    for (size_t i = conversation->parts.count; i-- > 0;) {
        const ConversationPart *part = &conversation->parts.items[i];
        new_messages += part->number && !part->sent_before;
        if (part->sent_before)
            continue;
        if (count == PARTS_SHOWN_MAX || room == 0) {
            left_out++;
            continue;
        }
        shown[count].part = part;
        shown[count++].text = shortened(reading, part, &room);
    }
    reading_text(reading, reading->totals, "New messages",
                 text_format(arena, "%zu of %zu", new_messages, conversation->messages));
    if (left_out > 0) {
        reading_text(reading, reading->fields, "New, and not shown",
                     text_format(arena, "%zu parts", left_out));
        reading->unfinished = true;
    }
    Json *messages = new_messages ? outline_group(outliner, reading->fields, "New messages") : NULL;
    Json *members = NULL;
    while (count-- > 0) {
        const ConversationPart *part = shown[count].part;
        const char *label = name_in_words(arena, reading_shorten(arena, bytes_of(part->name), LABEL_MAX));
        reading->unfinished |= strlen(part->name) > LABEL_MAX;
        if (!part->number && !members)
            members = outline_group(outliner, reading->fields, "Also new");
        outline_value(outliner, part->number ? messages : members,
                      part->number ? text_format(arena, "%zu. %s", part->number, label) : label,
                      json_new_bytes(arena, shown[count].text));
    }
}

static void render(void *context) {
    ModelRequest *asked = context;
    Arena *arena = asked->arena;
    const Op *op = asked->op;
    Reading reading = reading_begin(arena, op);
    const char *model = asked->conversation.model;
    reading_text(&reading, reading.totals, "Model",
                 model ? reading_shorten(arena, bytes_of(model), READABLE_SENTENCE_MAX) : NULL);
    show_parts(&reading, &asked->conversation);
    reading_request(&reading, op, (Bytes){0});
    outline_members(&reading.outliner, reading.fields, reading.rest, NULL);
    asked->readable = reading_finish(&reading, conversation_sentence(arena, asked->body, op->tool));
}

Result model_call_readable(const Request *request, Arena *arena, const char *org, const OpRecord *record,
                           const Op *op, Json **readable) {
    size_t size = (size_t)record->request_size;
    ModelRequest asked = {arena, op};
    TRY(read_request(request->claim, size, &asked));
    if (!asked.body)
        return ok();
    TRY(mark_sent(request, org, record, &asked));
    TRY(claim_more(request->claim, 2 * size));
    claim_work(request->claim, size, render, &asked);
    *readable = asked.readable;
    return ok();
}
