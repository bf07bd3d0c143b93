/* Requests to gateways. */
#include "sandbox/worker/lines.h"

#include <unistd.h>

#define PIECE_SIZE ((size_t)(256 * KIB))
enum { TRIES_PER_GATEWAY = 8 };

static Result read_problem(Arena *arena, HttpStream *stream, int status) {
    Bytes body;
    Json *problem = NULL;
    TRY(http_read_rest(stream, MIB, &body));
    if (failed(json_parse(arena, body, &problem)))
        problem = NULL;
    const char *name = json_get_text(problem, "reason"), *detail = json_get_text(problem, "detail");
    Reason reason = reason_from_name(name);
    if (reason <= REASON_OK)
        return fail(REASON_UNAVAILABLE, "The gateway answered HTTP %d.", status);
    return fail(reason, "%s", detail ? detail : reason_message(reason));
}

static Result write_with_tail(HttpStream *stream, const GatewayCall *call) {
    AUTO_ARENA Arena *arena = arena_new();
    char *piece = arena_alloc(arena, PIECE_SIZE, 1);
    TRY(http_write(stream, call->body));
    for (int64_t done = 0; done < call->tail_size && !http_answered(stream);) {
        ssize_t got = pread(call->tail_fd, piece, PIECE_SIZE, done);
        if (got <= 0)
            return fail(REASON_SANDBOX_UNAVAILABLE, "The worker could not read the op's outputs.");
        TRY(http_write(stream, (Bytes){piece, (size_t)got}));
        done += got;
    }
    return ok();
}

Result gateway_post(HttpClient *client, Arena *arena, const char *url, const GatewayCall *call,
                    HttpStream **stream) {
    HttpCall request = {
        .method = "POST",
        .url = text_format(arena, "%s%s", url, call->path),
        .content_type = call->json ? "application/json" : PARCEL_MEDIA_TYPE,
        .body = call->tail_size ? (Bytes){0} : call->body,
        .upload = call->tail_size > 0,
        .upload_size = call->tail_size ? (int64_t)call->body.size + call->tail_size : 0,
        .timeout_ms = FOREVER,
        .silence_ms = call->silence_ms ? call->silence_ms : DISPATCH_SILENCE_MS,
        .reach = REACH_ANY,
        .cancel = call->cancel,
    };
    if (call->gateway_id)
        PUSH(arena, &request.headers, (HttpHeader){GATEWAY_HEADER, call->gateway_id});
    TRY(http_open(client, arena, &request, stream));
    if (call->tail_size)
        TRY(write_with_tail(*stream, call));
    HttpReply head;
    TRY(http_await_reply(*stream, &head));
    return head.status / 100 == 2 ? ok() : read_problem(arena, *stream, head.status);
}

void gateway_reply_close(GatewayReply *reply) {
    http_close(&reply->stream);
    if (reply->line && --reply->line->users == 0)
        signal_wake_all(&reply->line->idle);
    reply->line = NULL;
}

Result gateway_open(Worker *worker, Arena *arena, const GatewayCall *call, GatewayReply *reply) {
    *reply = (GatewayReply){0};
    size_t tries = TRIES_PER_GATEWAY * (worker->gateways.count + 1);
    for (; call->gateway_id && tries > 0; tries--) {
        GatewayLine *line = map_get(worker->lines, bytes_of(call->gateway_id));
        if (!line)
            break;
        line->users++;
        reply->line = line;
        Result posted = gateway_post(line->client, arena, line->url, call, &reply->stream);
        if (posted.reason != REASON_MISDIRECTED)
            return posted;
        gateway_reply_close(reply);
    }
    GatewayCall unpinned = *call;
    unpinned.gateway_id = NULL;
    Texts urls = worker->options.gateway_urls;
    MapCursor open = {0};
    const char *url = map_next(worker->lines, &open) ? ((const GatewayLine *)open.value)->url
                                                     : urls.items[worker->next_url++ % urls.count];
    return gateway_post(worker->anywhere, arena, url, &unpinned, &reply->stream);
}

Result gateway_send(Worker *worker, Arena *arena, const GatewayCall *call, Bytes *body) {
    AUTO_GATEWAY_REPLY GatewayReply reply = {0};
    TRY(gateway_open(worker, arena, call, &reply));
    return http_read_rest(reply.stream, JSON_BODY_MAX, body ? body : &(Bytes){0});
}

bool call_may_be_retried(Result failure) {
    switch (failure.reason) {
    case REASON_CONNECTION_FAILED:
    case REASON_CONNECTION_RESET:
    case REASON_TLS_FAILED:
    case REASON_TIMEOUT:
    case REASON_UNAVAILABLE:
    case REASON_OVERLOADED:
    case REASON_COMMIT_UNKNOWN:
    case REASON_MISDIRECTED:
        return true;
    default:
        return false;
    }
}

static Result next_piece(void *stream, Bytes *piece) {
    return http_read(stream, piece);
}

ParcelReader parcels_of(HttpStream *stream) {
    return (ParcelReader){.next = next_piece, .source = stream};
}
