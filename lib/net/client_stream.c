/* One call from its opening to its close: the body goes out and the reply comes in, a window at a time. */
#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/net/client_private.h"

#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define HEAD_MAX ((size_t)(128 * KIB))
#define WINDOW ((size_t)(128 * KIB))
#define FRUGAL_WINDOW ((size_t)(32 * KIB))
#define PIECE_SIZE (32 * KIB)
#define GZIP_OR_ZLIB (MAX_WBITS + 32)

/* Undoes a reply's compression one piece at a time. libcurl can do that too, but while a transfer is paused
 * it keeps all that it has inflated, which a few kilobytes make into 64 MiB. */
struct Inflater {
    z_stream zlib;
    bool in_member; /* a body may be several, one after another */
    bool has_more;  /* to give without more input */
    size_t total;
    char piece[PIECE_SIZE];
};

static void keep_header(HttpStream *stream, Bytes line) {
    HttpHeaders *headers = &stream->reply.headers;
    const char *colon = memchr(line.data, ':', line.size);
    if (!colon || line.data[0] == ' ' || line.data[0] == '\t')
        return;
    size_t name_size = (size_t)(colon - line.data);
    PUSH(stream->arena, headers,
         (HttpHeader){text_from(stream->arena, (Bytes){line.data, name_size}),
                      text_from(stream->arena, bytes_trim(bytes_slice(line, name_size + 1, line.size)))});
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
    (void)one;
    HttpStream *stream = context;
    Bytes line = {data, size};
    stream->head_size += size;
    if (stream->head_size > HEAD_MAX) {
        stream->fault = fail(REASON_TOO_LARGE, "The headers from %s are past the limit of %zu bytes.",
                             stream->url.authority, HEAD_MAX);
        return 0;
    }
    if (stream->head_complete)
        return size;
    if (bytes_trim(line).size > 0) {
        keep_header(stream, line);
        return size;
    }
    long status = 0;
    curl_easy_getinfo(stream->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200) {
        stream->reply.headers = (HttpHeaders){0};
        return size;
    }
    stream->reply.status = (int)status;
    stream->head_complete = true;
    signal_wake_all(&stream->changed);
    return size;
}

static Result stream_too_large(const HttpStream *stream) {
    return fail(REASON_TOO_LARGE, "The reply from %s is past the limit of %zu bytes.", stream->url.authority,
                stream->call.reply_max);
}

static size_t on_data(char *data, size_t one, size_t size, void *context) {
    (void)one;
    HttpStream *stream = context;
    if (!stream->collecting && stream->incoming.size >= (stream->call.frugal ? FRUGAL_WINDOW : WINDOW)) {
        stream->paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    stream->received += size;
    buffer_append(&stream->incoming, (Bytes){data, size});
    if (stream->incoming.overflowed ||
        (stream->call.reply_max && stream->received > stream->call.reply_max)) {
        stream->fault = stream_too_large(stream);
        return 0;
    }
    signal_wake_all(&stream->changed);
    return size;
}

static size_t on_room(char *room, size_t one, size_t room_size, void *context) {
    (void)one;
    HttpStream *stream = context;
    /* Ending the body here would pass off a part of it as the whole. */
    if (stream->upload_cut)
        return CURL_READFUNC_ABORT;
    if (stream->upload.size == 0) {
        stream->paused |= !stream->upload_ended;
        return stream->upload_ended ? 0 : CURL_READFUNC_PAUSE;
    }
    size_t size = stream->upload.size < room_size ? stream->upload.size : room_size;
    memcpy(room, stream->upload.data, size);
    stream->upload = bytes_slice(stream->upload, size, stream->upload.size);
    signal_wake_all(&stream->changed);
    return size;
}

static Result start(HttpStream *stream) {
    HttpCancel *cancel = stream->call.cancel;
    if (cancel && cancel->cancelled)
        return fail(REASON_CANCELLED, "The call was cancelled.");
    if (!stream->easy)
        return fail(REASON_INTERNAL, "There is no memory for a request.");
    TRY(stream_configure(stream));
    if (stream->call.parts.count)
        TRY(stream_set_form(stream, on_room));
    curl_easy_setopt(stream->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(stream->easy, CURLOPT_HEADERDATA, stream);
    curl_easy_setopt(stream->easy, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(stream->easy, CURLOPT_WRITEDATA, stream);
    curl_easy_setopt(stream->easy, CURLOPT_READFUNCTION, on_room);
    curl_easy_setopt(stream->easy, CURLOPT_READDATA, stream);
    CURLMcode error = curl_multi_add_handle(stream->client->multi, stream->easy);
    if (error)
        return fail(REASON_INTERNAL, "libcurl refused a request: %s.", curl_multi_strerror(error));
    if (cancel)
        LIST_INSERT_HEAD(&cancel->streams, stream, in_cancel);
    return ok();
}

Result http_open(HttpClient *client, Arena *arena, const HttpCall *call, HttpStream **stream) {
    HttpStream *made = allocate(sizeof *made);
    *made = (HttpStream){.client = client, .loop = client->loop, .arena = arena, .call = *call};
    if (!call->timeout_ms)
        made->call.timeout_ms = 30 * SECOND_MS;
    made->deadline = call->timeout_ms == FOREVER ? FOREVER : monotonic_ms() + made->call.timeout_ms;
    made->incoming = made->handed = buffer_new(BUFFER_ROOMY);
    made->easy = curl_easy_init();
    TAILQ_INSERT_TAIL(&client->streams, made, link);
    Result result = start(made);
    if (failed(result))
        http_close(&made);
    *stream = made;
    return result;
}

void http_close(HttpStream **stream) {
    HttpStream *closing = *stream;
    if (!closing)
        return;
    stream_end(closing, fail_plainly(REASON_CANCELLED));
    if (closing->in_cancel.le_prev)
        LIST_REMOVE(closing, in_cancel);
    curl_easy_cleanup(closing->easy);
    curl_mime_free(closing->form);
    for (struct curl_slist *line = closing->headers; line; line = line->next)
        explicit_bzero(line->data, strlen(line->data));
    curl_slist_free_all(closing->headers);
    buffer_free(&closing->incoming);
    buffer_free(&closing->handed);
    if (closing->inflater)
        inflateEnd(&closing->inflater->zlib);
    free(closing->inflater);
    free(closing);
    *stream = NULL;
}

static OUT_OF_LINE void unpause(HttpStream *stream) {
    stream->paused = false;
    /* A form's part that asked for a pause stays paused until the transfer is unpaused. But libcurl first
     * sends what came before the part, and until then has no pause to undo. */
    CURLcode error = stream->form ? curl_easy_pause(stream->easy, CURLPAUSE_ALL) : CURLE_OK;
    if (!error)
        error = curl_easy_pause(stream->easy, CURLPAUSE_CONT);
    if (error)
        stream_end(stream, stream_outcome(stream, error));
}

static OUT_OF_LINE void time_out(HttpStream *stream, int64_t allowed_ms) {
    stream_end(stream, fail(REASON_TIMEOUT, "%s did not answer within %lld ms.", stream->url.authority,
                            (long long)allowed_ms));
}

/* Returns when the transfer may have moved; it is over once stream->client is NULL. */
static void await_progress(HttpStream *stream) {
    /* Unpausing can deliver held data at once, with nobody waiting yet to be woken. */
    if (stream->paused) {
        size_t before = stream->received;
        unpause(stream);
        if (!stream->client || stream->received != before)
            return;
    }
    int64_t wait_ms = stream->deadline == FOREVER ? FOREVER : stream->deadline - monotonic_ms();
    int64_t allowed_ms = stream->call.timeout_ms;
    if (stream->call.silence_ms > 0 && stream->call.silence_ms < wait_ms)
        wait_ms = allowed_ms = stream->call.silence_ms;
    if (wait_ms <= 0 || !signal_wait(stream->loop, &stream->changed, wait_ms))
        time_out(stream, allowed_ms);
}

bool http_answered(const HttpStream *stream) {
    return stream->head_complete && (stream->reply.status >= 300 || !stream->client);
}

bool http_sent(const HttpStream *stream) {
    return stream->reply.sent;
}

bool http_upload_cut(const HttpStream *stream) {
    return stream->upload_cut || stream->uploaded < stream->call.upload_size;
}

Result http_write(HttpStream *stream, Bytes piece) {
    stream->uploaded += (int64_t)piece.size;
    if (stream->call.upload_size > 0 && stream->uploaded > stream->call.upload_size)
        stream_end(stream, fail(REASON_INTERNAL, "The upload is longer than was announced."));
    stream->upload = piece;
    while (stream->upload.size > 0 && stream->client && !http_answered(stream))
        await_progress(stream);
    bool taken = stream->upload.size == 0;
    stream->upload_cut |= !taken;
    stream->upload = (Bytes){0};
    return taken || http_answered(stream) ? ok() : stream->result;
}

static OUT_OF_LINE void end_upload(HttpStream *stream) {
    stream->upload_ended = true;
    if (stream->uploaded < stream->call.upload_size && !http_answered(stream))
        stream_end(stream, fail(REASON_INTERNAL, "The upload is shorter than was announced."));
}

Result http_await_reply(HttpStream *stream, HttpReply *reply) {
    end_upload(stream);
    while (!stream->head_complete && stream->client)
        await_progress(stream);
    *reply = stream->reply;
    return stream->head_complete ? ok() : stream->result;
}

void http_limit_reply(HttpStream *stream, size_t reply_max) {
    stream->call.reply_max = reply_max;
}

static Result stream_read(HttpStream *stream, Bytes *piece) {
    if (stream->call.reply_max && stream->received > stream->call.reply_max)
        return stream_too_large(stream);
    while (stream->incoming.size == 0 && stream->client)
        await_progress(stream);
    if (stream->incoming.size == 0 || stream->result.reason == REASON_TOO_LARGE)
        TRY(stream->result);
    Buffer spent = stream->handed;
    stream->handed = stream->incoming;
    stream->incoming = spent;
    buffer_clear(&stream->incoming);
    *piece = buffer_bytes(&stream->handed);
    return ok();
}

static const char *encoding_of(const HttpStream *stream) {
    return http_header(stream->reply.headers, "Content-Encoding");
}

static bool stream_is_compressed(const HttpStream *stream) {
    return stream->call.decompress && encoding_of(stream) &&
           !texts_contain_any_case(TEXTS("", "identity", "none"), encoding_of(stream));
}

static Result damaged(const HttpStream *stream) {
    return fail(REASON_INVALID_REPLY,
                texts_contain_any_case(TEXTS("gzip", "x-gzip", "deflate"), encoding_of(stream))
                    ? "The compressed reply from %s is damaged or cut short."
                    : "The reply from %s has a Content-Encoding other than gzip, which alone was asked for.",
                stream->url.authority);
}

static Result inflate_some(HttpStream *stream, Bytes *piece) {
    Inflater *inflater = stream->inflater;
    inflater->zlib.next_out = (Bytef *)inflater->piece;
    inflater->zlib.avail_out = PIECE_SIZE;
    int status = inflate(&inflater->zlib, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_BUF_ERROR && status != Z_STREAM_END)
        return damaged(stream);
    *piece = (Bytes){inflater->piece, PIECE_SIZE - inflater->zlib.avail_out};
    inflater->in_member = status != Z_STREAM_END;
    inflater->has_more = inflater->in_member && inflater->zlib.avail_out == 0;
    if (!inflater->in_member)
        inflateReset(&inflater->zlib);
    inflater->total += piece->size;
    return stream->call.reply_max && inflater->total > stream->call.reply_max ? stream_too_large(stream)
                                                                              : ok();
}

static Result stream_inflate(HttpStream *stream, Bytes *piece) {
    if (!stream->inflater) {
        stream->inflater = allocate(sizeof(Inflater));
        if (inflateInit2(&stream->inflater->zlib, GZIP_OR_ZLIB) != Z_OK)
            return fail(REASON_INTERNAL, "There is no memory for a reply.");
    }
    Inflater *inflater = stream->inflater;
    for (*piece = BYTES(""); piece->size == 0;) {
        if (inflater->zlib.avail_in > 0 || inflater->has_more) {
            task_yield(stream->loop);
        } else {
            Bytes packed = {0};
            TRY(stream_read(stream, &packed));
            if (packed.size == 0)
                return inflater->in_member ? damaged(stream) : ok();
            inflater->zlib.next_in = (const Bytef *)packed.data;
            inflater->zlib.avail_in = (uInt)packed.size;
        }
        TRY(inflate_some(stream, piece));
    }
    return ok();
}

Result http_read(HttpStream *stream, Bytes *piece) {
    return stream_is_compressed(stream) ? stream_inflate(stream, piece) : stream_read(stream, piece);
}

void http_linger(HttpStream *stream, int64_t ms) {
    if (!stream->client || stream->call.fresh_connection)
        return;
    stream->call.silence_ms = ms;
    await_progress(stream);
}

static Result inflate_rest(HttpStream *stream, size_t limit, Bytes *body) {
    AUTO_BUFFER Buffer whole = buffer_new(limit);
    for (Bytes piece = {.size = 1}; piece.size > 0;) {
        TRY(stream_inflate(stream, &piece));
        buffer_append(&whole, piece);
        TRY(buffer_check(&whole, "The reply"));
    }
    *body = buffer_take(&whole, stream->arena);
    return ok();
}

Result http_read_rest(HttpStream *stream, size_t limit, Bytes *body) {
    if (stream_is_compressed(stream))
        return inflate_rest(stream, limit, body);
    size_t total = stream->received - stream->incoming.size + limit;
    if (!stream->call.reply_max || total < stream->call.reply_max)
        stream->call.reply_max = total;
    stream->collecting = true;
    while (stream->client && stream->incoming.size <= limit)
        await_progress(stream);
    if (stream->incoming.size > limit)
        return stream_too_large(stream);
    TRY(stream->result);
    *body = buffer_take(&stream->incoming, stream->arena);
    return ok();
}

Result http_send(HttpClient *client, Arena *arena, const HttpCall *call, HttpReply *reply) {
    *reply = (HttpReply){0};
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    TRY(http_open(client, arena, call, &stream));
    TRY(http_await_reply(stream, reply));
    return http_read_rest(stream, call->reply_max ? call->reply_max : (size_t)(64 * MIB), &reply->body);
}
