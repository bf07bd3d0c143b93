#include "runner/remote.h"

#include "lib/base/clock.h"
#include "runner/streams.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE ((size_t)(256 * KIB))
#define REPLY_MAX ((size_t)(512 * MIB))
#define SILENCE_MS (2 * MINUTE_MS)
enum { PAUSE_FIRST_MS = 25, PAUSE_MAX_MS = 1000, QUIET_OUTAGE_MS = 2000, HANDSHAKE_TRIES = 3 };

const char *path_with_query(Arena *arena, const char *path, const char *name, const char *value) {
    if (!value)
        return path;
    return text_format(arena, "%s%c%s=%s", path, strchr(path, '?') ? '&' : '?', name,
                       percent_encode(arena, bytes_of(value)));
}

static Result problem_read(Arena *arena, int status, Bytes body) {
    Json *problem = NULL;
    if (failed(json_parse(arena, body, &problem)))
        problem = NULL;
    const char *name = json_get_text(problem, "reason");
    const char *detail = json_get_text(problem, "detail");
    Reason reason = reason_from_name(name);
    if (reason > REASON_OK)
        return fail(reason, "%s", detail ? detail : reason_message(reason));
    /* A load balancer answers for a gateway that is away. */
    bool away = status == 429 || (status >= 502 && status <= 504);
    return fail(away ? REASON_UNAVAILABLE : REASON_INVALID_REPLY, "the gateway answered HTTP %d%s%s", status,
                detail ? ": " : "", detail ? detail : "");
}

static Result upload_pieces(HttpStream *stream, Transfer *upload) {
    if (upload->done > 0 && lseek(upload->fd, -upload->done, SEEK_CUR) < 0)
        return fail(REASON_INVALID_REQUEST, "the upload broke off, and a pipe cannot be read again");
    upload->done = 0;
    AUTO_ARENA Arena *arena = arena_new();
    char *piece = arena_alloc(arena, 1, PIECE_SIZE);
    while (!http_answered(stream)) {
        if (upload->observe)
            TRY(upload->observe(upload, false));
        ssize_t got = read(upload->fd, piece, PIECE_SIZE);
        if (got == 0)
            return upload->observe ? upload->observe(upload, true) : ok();
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return fail_errno("cannot read the file");
        upload->done += got;
        TRY(http_write(stream, (Bytes){piece, (size_t)got}));
    }
    return ok();
}

static Result download_pieces(Loop *loop, HttpStream *stream, Transfer *download) {
    for (size_t skip = (size_t)download->done;;) {
        Bytes piece;
        TRY(http_read(stream, &piece));
        if (piece.size == 0)
            return ok();
        Bytes fresh = bytes_slice(piece, skip, SIZE_MAX);
        skip -= piece.size - fresh.size;
        TRY(stream_write(loop, download->fd, fresh));
        hasher_add(&download->hasher, fresh);
        download->done += (int64_t)fresh.size;
    }
}

/* 0, for a chunked upload, unless it is a file. */
static int64_t upload_size(const Transfer *upload) {
    struct stat status;
    if (!upload || fstat(upload->fd, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    return status.st_size - (lseek(upload->fd, 0, SEEK_CUR) - upload->done);
}

static Result attempt(Remote *remote, Arena *arena, const RemoteCall *call, bool *in_doubt, Json **reply) {
    AUTO_ARENA Arena *scratch = arena_new();
    int url_size = (int)strlen(remote->url) - text_ends_with(remote->url, "/");
    HttpCall request = {
        .method = call->method,
        .url = text_format(scratch, "%.*s%s", url_size, remote->url, call->path),
        .headers = remote->headers,
        .content_type = call->media_type  ? call->media_type
                        : call->upload    ? "application/octet-stream"
                        : call->body.data ? "application/json"
                                          : NULL,
        .body = call->body,
        .upload = call->upload != NULL,
        .upload_size = upload_size(call->upload),
        .timeout_ms = FOREVER,
        .silence_ms = call->silence_ms ? call->silence_ms : SILENCE_MS + call->wait_ms,
        .reach = REACH_ANY,
        .cancel = call->cancel,
    };
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    TRY(http_open(remote->client, scratch, &request, &stream));
    if (call->upload)
        TRY(upload_pieces(stream, call->upload));
    HttpReply head;
    Result answered = http_await_reply(stream, &head);
    *in_doubt |= head.sent && !(head.status >= 400 && head.status < 500);
    TRY(answered);
    bool success = head.status >= 200 && head.status < 300;
    if (success && call->read_reply)
        return call->read_reply(stream, call->context);
    if (success && call->download)
        return download_pieces(remote->loop, stream, call->download);
    Bytes body;
    TRY(http_read_rest(stream, REPLY_MAX, &body));
    if (!success)
        return problem_read(scratch, head.status, body);
    if (reply && body.size > 0 && failed(json_parse(arena, body, reply)))
        return fail(REASON_INVALID_REPLY, "the reply from %s is not JSON; is that a gateway?", remote->url);
    return ok();
}

static bool is_unreachable(Reason reason) {
    return reason == REASON_CONNECTION_FAILED || reason == REASON_CONNECTION_RESET ||
           reason == REASON_TIMEOUT;
}

bool remote_failure_is_transient(Result failure) {
    Reason reason = failure.reason;
    return is_unreachable(reason) || reason == REASON_TLS_FAILED || reason == REASON_UNAVAILABLE ||
           reason == REASON_OVERLOADED || reason == REASON_COMMIT_UNKNOWN || reason == REASON_RATE_LIMITED;
}

static bool may_pass(const Remote *remote, Result failure, unsigned tries) {
    /* A balancer with no gateway behind it hangs up during the handshake, which looks like a TLS fault.
     * A real one shows on the first call. */
    if (failure.reason == REASON_TLS_FAILED)
        return remote->reached || tries < HANDSHAKE_TRIES;
    return remote_failure_is_transient(failure);
}

/* False when patience has run out. */
static bool outage_continue(Remote *remote, Result failure) {
    int64_t now = monotonic_ms();
    if (!remote->away_since)
        remote->away_since = now;
    if (now - remote->away_since >= remote->patience_ms)
        return false;
    if (now - remote->away_since >= QUIET_OUTAGE_MS && !remote->away_noticed) {
        remote->away_noticed = true;
        notice("waiting for the gateway: %s", failure.message);
    }
    return true;
}

/* Jitter keeps a fleet of runners from returning all at once. */
static void pause_before_retry(Remote *remote, const RemoteCall *call, unsigned tries) {
    uint16_t jitter = 0;
    random_fill(&jitter, sizeof jitter);
    int64_t ms = tries > 6 ? PAUSE_MAX_MS : PAUSE_FIRST_MS << (tries - 1);
    Signal unwoken = {0};
    signal_wait(remote->loop, call->cancel ? &call->cancel->signal : &unwoken, ms / 2 + jitter % ms);
}

/* One call can go on failing, as when the object store is down, while others end each outage by succeeding.
 */
typedef struct {
    int64_t since;
    int64_t downloaded;
} Stall;

/* False when patience has run out. Waiting one's turn and a download that has got further are not stalls. */
static bool stall_continue(Stall *stall, const Remote *remote, const RemoteCall *call, Result failure) {
    int64_t now = monotonic_ms(), downloaded = call->download ? call->download->done : 0;
    if (!stall->since || failure.reason == REASON_RATE_LIMITED || downloaded > stall->downloaded)
        *stall = (Stall){now, downloaded};
    return now - stall->since < remote->patience_ms;
}

static Result given_up(const Remote *remote, const RemoteCall *call, Result failure, bool in_doubt) {
    if (!is_unreachable(failure.reason) && !(failure.reason == REASON_TLS_FAILED && remote->reached))
        return failure;
    if (in_doubt && !text_equal(call->method, "GET"))
        return fail(REASON_UNAVAILABLE,
                    "the gateway did not answer, and may have carried out the request: %s", failure.message);
    return fail(REASON_UNAVAILABLE, "cannot reach the gateway: %s", failure.message);
}

Result remote_call(Remote *remote, Arena *arena, const RemoteCall *call, Json **reply) {
    if (reply)
        *reply = NULL;
    bool unreported = false, *in_doubt = call->in_doubt ? call->in_doubt : &unreported;
    Stall stall = {0};
    for (unsigned tries = 1;; tries++) {
        Result result = attempt(remote, arena, call, in_doubt, reply);
        remote->reached |= succeeded(result);
        if (!may_pass(remote, result, tries)) {
            remote->away_since = 0;
            remote->away_noticed = false;
            return result;
        }
        if (call->once || !outage_continue(remote, result) || !stall_continue(&stall, remote, call, result))
            return given_up(remote, call, result, *in_doubt);
        pause_before_retry(remote, call, tries);
    }
}
