#include "lib/net/s3.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/net/sigv4.h"
#include "lib/wire/url.h"

#include <string.h>
#include <sys/stat.h>

#define CALL_TIMEOUT_MS (2 * MINUTE_MS)
#define SILENCE_MS (15 * SECOND_MS)
#define ERROR_REPLY_MAX ((size_t)(64 * KIB))
enum { TRIES = 4, FIRST_PAUSE_MS = 100, ERROR_CODE_MAX = 64 };

typedef struct {
    Arena *arena;
    const char *key_id;
    const Secret *key;
    const char *session_token;
} S3Credentials;

struct S3 {
    Loop *loop;
    HttpClient *client;
    Url url; /* its path does not end in a slash */
    const char *region;
    const char *credentials_file;
    struct timespec credentials_changed;
    S3Credentials credentials;
    S3Usage usage;
};

static Result credentials_parse(Arena *arena, Bytes text, S3Credentials *credentials) {
    AUTO_ARENA Arena *scratch = arena_new();
    Json *file = NULL;
    bool parsed = succeeded(json_parse(scratch, text, &file));
    Bytes id = json_bytes(json_get(file, "AccessKeyId")),
          secret = json_bytes(json_get(file, "SecretAccessKey"));
    if (!parsed || !id.size || !secret.size)
        return fail(REASON_USAGE, "it must be a JSON object with AccessKeyId and SecretAccessKey");
    *credentials = (S3Credentials){arena, text_from(arena, id), secret_tie(arena, secret_new(secret))};
    explicit_bzero((char *)secret.data, secret.size);
    Bytes token = json_bytes(json_get(file, "SessionToken"));
    credentials->session_token = token.size ? text_from(arena, token) : NULL;
    return ok();
}

/* Reads the file if it has changed since it was last tried. */
static Result credentials_refresh(S3 *s3) {
    struct stat status = {0};
    bool found = stat(s3->credentials_file, &status) == 0;
    if (s3->credentials.arena && (!found || (status.st_ctim.tv_sec == s3->credentials_changed.tv_sec &&
                                             status.st_ctim.tv_nsec == s3->credentials_changed.tv_nsec)))
        return ok();
    s3->credentials_changed = status.st_ctim;
    AUTO_SECRET Secret *text = NULL;
    TRY(secret_read(s3->credentials_file, &text));
    AUTO_ARENA Arena *arena = arena_new();
    S3Credentials fresh = {0};
    TRY(in_context(credentials_parse(arena, secret_reveal(text), &fresh), "%s", s3->credentials_file));
    /* The old ones are freed in their place. */
    arena = s3->credentials.arena; // NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it
    s3->credentials = fresh;
    return ok();
}

Result s3_open(Loop *loop, Arena *arena, const S3Options *options, S3 **s3) {
    S3 *made = NEW(arena, S3);
    *made = (S3){.loop = loop,
                 .region = text_copy(arena, options->region),
                 .credentials_file = text_copy(arena, options->credentials_file)};
    Result parsed = url_parse(arena, options->url, &made->url);
    if (failed(parsed))
        return fail(REASON_USAGE, "the bucket's URL: %s", parsed.message);
    const char *path = made->url.path;
    if (made->url.query || !name_is_plain(path, SIZE_MAX, "/_.-") || strstr(path, "//") || strstr(path, "/."))
        return fail(REASON_USAGE,
                    "the bucket's URL may have only names of letters, digits and _ . - after its host");
    if (!name_is_plain(made->region, SIZE_MAX, "_-"))
        return fail(REASON_USAGE, "a region is a name such as us-east-1");
    made->url.path = text_from(arena, (Bytes){path, strlen(path) - text_ends_with(path, "/")});
    TRY(credentials_refresh(made));
    made->client = http_client_new(loop, (TlsFiles){.authorities = options->authorities});
    *s3 = made;
    return ok();
}

void s3_close(S3 *s3) {
    if (!s3)
        return;
    http_client_free(s3->client);
    arena_free(s3->credentials.arena);
}

S3Usage s3_usage(const S3 *s3) {
    return s3->usage;
}

typedef struct {
    const char *method;
    const char *key;
    Bytes body;
    Hash body_hash;
    size_t reply_max;
} S3Call;

/* Not libcurl's signing, which differs from one release to the next. */
static HttpHeaders signed_headers(const S3 *s3, Arena *arena, const S3Call *call, const char *path) {
    const S3Credentials *credentials = &s3->credentials;
    Sigv4Signer signer = {credentials->key_id, secret_reveal(credentials->key).data,
                          credentials->session_token, s3->region, "s3"};
    Sigv4Request request = {call->method, s3->url, .body_hash = call->body_hash};
    request.url.path = path;
    return sigv4_headers(arena, &signer, &request, wall_ms());
}

/* Only the code is taken from an error, since the rest may repeat the request and its token. */
static const char *error_code(Arena *arena, Bytes body) {
    const char *code = body.data ? strstr(body.data, "<Code>") : NULL;
    if (!code)
        return "";
    code += strlen("<Code>");
    const char *name = text_from(arena, bytes_slice((Bytes){code, strcspn(code, "<")}, 0, ERROR_CODE_MAX));
    return name_is_plain(name, ERROR_CODE_MAX, ".") ? name : "";
}

/* Only `unavailable` is worth waiting out. Expired credentials are, because their file is read again. */
static Reason reason_of(int status, const char *code) {
    /* A quota is reported with 403 by Ceph, and with 400 by MinIO. */
    if (status == 507 || texts_contain(TEXTS("QuotaExceeded", "XMinioAdminBucketQuotaExceeded"), code))
        return REASON_STORAGE_FULL;
    if (status == 404 && text_equal(code, "NoSuchKey"))
        return REASON_NOT_FOUND;
    if (status >= 500 || status == 408 || status == 409 || status == 429 ||
        texts_contain(TEXTS("RequestTimeout", "ExpiredToken"), code))
        return REASON_UNAVAILABLE;
    return REASON_STORAGE_REFUSED;
}

static Result try_call(S3 *s3, Arena *arena, const S3Call *call, Bytes *body, bool *may_pass) {
    log_failure(credentials_refresh(s3), "keeping the bucket's credentials in use");
    const char *path = text_format(arena, "%s/%s", s3->url.path, call->key);
    HttpCall request = {call->method,
                        text_format(arena, "%s%s", s3->url.origin, path),
                        signed_headers(s3, arena, call, path),
                        call->body.data ? "application/octet-stream" : NULL,
                        call->body,
                        .timeout_ms = CALL_TIMEOUT_MS,
                        .silence_ms = call->body.data ? 0 : SILENCE_MS,
                        .reply_max = call->reply_max + ERROR_REPLY_MAX,
                        .reach = s3->url.secure ? REACH_ANY : REACH_PRIVATE};
    HttpReply reply;
    Result sent = http_send(s3->client, arena, &request, &reply);
    *may_pass = sent.reason == REASON_CONNECTION_FAILED || sent.reason == REASON_CONNECTION_RESET;
    if (failed(sent))
        return fail(REASON_UNAVAILABLE, "the object store: %s", sent.message);
    *body = reply.body;
    if (reply.status / 100 == 2)
        return ok();
    const char *code = error_code(arena, reply.body);
    Reason reason = reason_of(reply.status, code);
    *may_pass = reason == REASON_UNAVAILABLE;
    return fail(reason, "the object store %sanswered %s %s with %d %s",
                reason == REASON_STORAGE_FULL ? "is full: it " : "", call->method, call->key, reply.status,
                code);
}

static Result call_patiently(S3 *s3, Arena *arena, const S3Call *call, Bytes *body) {
    Signal never = {0};
    for (int tries = 1;; tries++) {
        bool may_pass = false;
        Result result = try_call(s3, arena, call, body, &may_pass);
        s3->usage.requests++;
        s3->usage.failures += failed(result) && result.reason != REASON_NOT_FOUND;
        if (succeeded(result) || !may_pass || tries == TRIES)
            return result;
        signal_wait(s3->loop, &never, (int64_t)FIRST_PAUSE_MS << tries);
    }
}

Result s3_put(S3 *s3, const char *key, Bytes content, Hash hash) {
    AUTO_ARENA Arena *arena = arena_new();
    return call_patiently(s3, arena, &(S3Call){"PUT", key, content, hash}, &(Bytes){0});
}

Result s3_get(S3 *s3, Arena *arena, const char *key, size_t limit, Bytes *content) {
    return call_patiently(s3, arena, &(S3Call){"GET", key, {0}, hash_of(BYTES("")), limit}, content);
}

Result s3_delete(S3 *s3, const char *key) {
    AUTO_ARENA Arena *arena = arena_new();
    Result result = call_patiently(s3, arena, &(S3Call){"DELETE", key, {0}, hash_of(BYTES(""))}, &(Bytes){0});
    return result.reason == REASON_NOT_FOUND ? ok() : result;
}
