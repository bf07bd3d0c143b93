/* Undoes a reply's compression one piece at a time. libcurl can do that too, but while a transfer is paused
 * it keeps all that it has inflated, which a few kilobytes make into 64 MiB. */
#define ZLIB_CONST
#include "lib/net/client_private.h"

#include <stdlib.h>
#include <zlib.h>

#define PIECE_SIZE (32 * KIB)
#define GZIP_OR_ZLIB (MAX_WBITS + 32)

struct Inflater {
    z_stream zlib;
    bool in_member; /* a body may be several, one after another */
    bool has_more;  /* to give without more input */
    size_t total;
    char piece[PIECE_SIZE];
};

static const char *encoding_of(const HttpStream *stream) {
    return http_header(stream->reply.headers, "Content-Encoding");
}

bool stream_is_compressed(const HttpStream *stream) {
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

Result stream_inflate(HttpStream *stream, Bytes *piece) {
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
            Bytes packed;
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

void inflater_free(Inflater *inflater) {
    if (inflater)
        inflateEnd(&inflater->zlib);
    free(inflater);
}
