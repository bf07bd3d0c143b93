#include "proxy/body.h"

#include "proxy/charset.h"

#include <string.h>

/* Room for a text whose every few bytes are masked. */
#define MASKED_GROWTH 4
#define MARK_SIZE 2

Body body_new(const Courier *courier) {
    return (Body){courier, buffer_new(BUFFER_ROOMY), claim_size(courier->claim)};
}

void body_free(Body *body) {
    buffer_free(&body->bytes);
    claim_set(body->courier->claim, body->beside);
}

static Result make_room(const Body *body, size_t more) {
    const Courier *courier = body->courier;
    return claim_await(courier->claim, body->beside + body->bytes.size + more, courier->deadline,
                       &courier->cancel->signal, &courier->cancel->cancelled);
}

static Result read_piece(Body *body, HttpStream *stream, size_t more, Bytes *piece) {
    TRY(http_read(stream, piece));
    TRY(make_room(body, piece->size + more));
    buffer_append(&body->bytes, *piece);
    return ok();
}

Result body_read(Body *body, HttpStream *stream) {
    for (Bytes piece = {.size = 1}; piece.size > 0;)
        TRY(read_piece(body, stream, 0, &piece));
    return ok();
}

typedef struct {
    Arena *arena;
    uint32_t patterns;
    Bytes text;
} Masking;

static void mask(void *context) {
    Masking *masking = context;
    masking->text = redact_text(masking->arena, masking->patterns, masking->text);
}

/* Patterns do not span lines, so with any of them only whole lines go on. */
static Result pass_on(const Courier *courier, uint32_t patterns, Buffer *scrubbed, size_t searched,
                      bool last) {
    Bytes ready = buffer_bytes(scrubbed);
    if (patterns && !last) {
        const char *end = memrchr(ready.data + searched, '\n', ready.size - searched);
        ready.size = end ? (size_t)(end + 1 - ready.data) : 0;
    }
    if (ready.size == 0)
        return ok();
    AUTO_ARENA Arena *scratch = arena_new();
    Masking masking = {scratch, patterns, ready};
    if (patterns)
        claim_work(courier->claim, ready.size, mask, &masking);
    TRY(courier->sink->write(courier->sink->context, masking.text));
    buffer_consume(scrubbed, ready.size);
    return ok();
}

Result body_check_mark(Body *body, HttpStream *stream, const char *content_type, bool *streaming) {
    for (Bytes piece = {.size = 1}; piece.size > 0 && body->bytes.size < MARK_SIZE;)
        TRY(read_piece(body, stream, 0, &piece));
    AUTO_ARENA Arena *scratch = arena_new();
    *streaming =
        !charset_declared(scratch, content_type, bytes_slice(buffer_bytes(&body->bytes), 0, MARK_SIZE));
    return ok();
}

Result body_stream(Body *body, HttpStream *stream, const Call *call, const VendorReply *head) {
    const Courier *courier = body->courier;
    TRY(courier->sink->begin(courier->sink->context, head->status, head->headers));
    AUTO_BUFFER Buffer scrubbed = buffer_new(BUFFER_ROOMY);
    size_t settled = 0;
    bool at_hand = body->bytes.size > 0;
    for (Bytes piece = {.size = 1}; piece.size > 0; at_hand = false) {
        size_t searched = scrubbed.size;
        if (!at_hand)
            TRY(read_piece(body, stream, searched * MASKED_GROWTH, &piece));
        settled += scrub_some(courier->scrubber, bytes_slice(buffer_bytes(&body->bytes), settled, SIZE_MAX),
                              piece.size == 0, &scrubbed);
        TRY(pass_on(courier, call->tool->redact.patterns, &scrubbed, searched, piece.size == 0));
    }
    return ok();
}

typedef struct {
    Arena *arena;
    const Call *call;
    const Body *body;
    const char *content_type;
    size_t room;
    VendorReply reply;
    Result verdict;
} Cleaning;

static void clean(void *context) {
    Cleaning *job = context;
    job->verdict = reply_read_body(job->arena, job->call, job->body->courier->scrubber, job->content_type,
                                   buffer_bytes(&job->body->bytes), job->room, &job->reply);
}

static Result keep_cleaned(Body *body, Arena *arena, const Cleaning *job, VendorReply *reply) {
    *reply = job->reply;
    if (reply->content.data && reply->content.data == body->bytes.data)
        buffer_take(&body->bytes, job->arena);
    body->beside += arena_size(job->arena);
    arena_adopt(arena, job->arena);
    return job->verdict;
}

/* Few replies grow as they are cleaned, so the room starts small, and one that does is cleaned again. */
Result body_clean(Body *body, Arena *arena, const Call *call, const char *content_type, VendorReply *reply) {
    MemoryClaim *claim = body->courier->claim;
    size_t size = body->bytes.size, held = body->beside + size;
    size_t most = held < claim_max(claim) ? claim_max(claim) - held : 0;
    for (size_t wanted = size + size / 4 + 16 * KIB;; wanted *= MASKED_GROWTH) {
        size_t room = wanted < most ? wanted : most;
        TRY(make_room(body, room));
        Cleaning job = {arena_new(), call, body, content_type, room, *reply};
        claim_work(claim, size + call->body.size, clean, &job);
        if (job.verdict.reason != REASON_TOO_LARGE)
            return keep_cleaned(body, arena, &job, reply);
        arena_free(job.arena);
        if (room == most)
            return fail(REASON_TOO_LARGE,
                        "Cleaning the reply from %s takes more than the %zu MiB that the gateway's "
                        "--memory-budget allows one call.",
                        call->url.authority, (size_t)(claim_max(claim) / MIB));
    }
}
