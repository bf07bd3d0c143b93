#include "lib/net/sigv4.h"

#include "lib/wire/scrub.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static int by_name(const void *left, const void *right) {
    const HttpHeader *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->value, b->value);
}

static const char *encode_again(Arena *arena, Bytes text) {
    Bytes decoded;
    return percent_encode(arena, percent_decode(arena, text, &decoded) ? decoded : text);
}

/* S3 signs a path encoded once. Every other service signs it encoded twice. */
static void write_path(Arena *arena, Buffer *out, const char *path, bool once) {
    while (*path == '/') {
        Bytes segment = {path + 1, strcspn(path + 1, "/")};
        buffer_printf(out, "/%s", once ? encode_again(arena, segment) : percent_encode(arena, segment));
        path += 1 + segment.size;
    }
}

static void write_query(Arena *arena, Buffer *out, const char *query) {
    HttpHeaders pairs = {0};
    Bytes rest = bytes_of(query);
    for (Bytes pair; rest.size > 0 && bytes_split(&rest, '&', &pair);) {
        size_t name_size = strcspn(pair.data, "=&");
        if (pair.size > 0)
            PUSH(arena, &pairs,
                 (HttpHeader){encode_again(arena, (Bytes){pair.data, name_size}),
                              encode_again(arena, bytes_slice(pair, name_size + 1, pair.size))});
    }
    if (pairs.count > 1)
        qsort(pairs.items, pairs.count, sizeof *pairs.items, by_name);
    for (size_t i = 0; i < pairs.count; i++)
        buffer_printf(out, "%s%s=%s", i ? "&" : "", pairs.items[i].name, pairs.items[i].value);
}

static HttpHeader canonical_header(Arena *arena, HttpHeader header) {
    char *name = text_lower(arena, header.name),
         *value = text_from(arena, bytes_trim(bytes_of(header.value)));

    char *out = value;
    for (const char *at = value; *at; at++)
        if (*at != ' ' || at[1] != ' ')
            *out++ = *at;
    *out = '\0';
    return (HttpHeader){name, wiped_later(arena, value)};
}

/* Writes the headers' block and their names, and gives the names. */
static const char *write_headers(Arena *arena, Buffer *out, const Sigv4Request *request, HttpHeaders added) {
    HttpHeaders headers = {0};
    PUSH(arena, &headers, (HttpHeader){"host", request->url.authority});
    for (size_t i = 0; i < added.count; i++)
        PUSH(arena, &headers, canonical_header(arena, added.items[i]));
    for (size_t i = 0; i < request->headers.count; i++) {
        HttpHeader header = canonical_header(arena, request->headers.items[i]);
        if ((text_starts_with(header.name, "x-amz-") || text_equal(header.name, "content-type")) &&
            !http_header(added, header.name))
            PUSH(arena, &headers, header);
    }
    qsort(headers.items, headers.count, sizeof *headers.items, by_name);
    Texts names = {0};
    for (size_t i = 0; i < headers.count; i++) {
        buffer_printf(out, "%s:%s\n", headers.items[i].name, headers.items[i].value);
        PUSH(arena, &names, headers.items[i].name);
    }
    return texts_join(arena, names, ";");
}

static Hash sign(Arena *arena, const char *key, const char *scope, const char *text) {
    Bytes rest = bytes_of(scope), step_key = bytes_of(wiped_later(arena, text_format(arena, "AWS4%s", key)));
    Hash derived;
    for (Bytes step; bytes_split(&rest, '/', &step); step_key = hash_bytes(&derived))
        derived = hmac_sha256(step_key, step);
    Hash signature = hmac_sha256(step_key, bytes_of(text));
    explicit_bzero(&derived, sizeof derived);
    return signature;
}

typedef struct {
    const char *name;
    bool path_encoded_once;
    bool states_body_hash; /* in X-Amz-Content-Sha256 */
    bool body_unsigned;
} ServiceRules;

static ServiceRules rules_of(const char *service) {
    static const ServiceRules unusual[] = {
        {"s3", .path_encoded_once = true, .states_body_hash = true},
        {"s3express", .path_encoded_once = true, .states_body_hash = true},
        {"s3-outposts", .path_encoded_once = true, .states_body_hash = true},
        {"s3-object-lambda", .path_encoded_once = true, .states_body_hash = true},
        {"aoss", .states_body_hash = true},
        {"glacier", .states_body_hash = true},
        {"vpc-lattice-svcs", .states_body_hash = true, .body_unsigned = true},
    };
    for (size_t i = 0; i < COUNT(unusual); i++)
        if (text_equal(unusual[i].name, service))
            return unusual[i];
    return (ServiceRules){service};
}

HttpHeaders sigv4_headers(Arena *arena, const Sigv4Signer *signer, const Sigv4Request *request, int64_t now) {
    ServiceRules rules = rules_of(signer->service);
    char stamp[32];
    time_t seconds = now / 1000;
    struct tm parts;
    (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &parts));
    const char *body_hash =
        rules.body_unsigned ? "UNSIGNED-PAYLOAD" : text_copy(arena, hash_hex(request->body_hash).text);
    HttpHeaders added = {0};
    PUSH(arena, &added, (HttpHeader){"X-Amz-Date", text_copy(arena, stamp)});
    if (rules.states_body_hash)
        PUSH(arena, &added, (HttpHeader){"X-Amz-Content-Sha256", body_hash});
    if (signer->session_token)
        PUSH(arena, &added, (HttpHeader){"X-Amz-Security-Token", signer->session_token});

    AUTO_BUFFER Buffer canonical = buffer_new(BUFFER_ROOMY);
    buffer_printf(&canonical, "%s\n", request->method);
    write_path(arena, &canonical, request->url.path, rules.path_encoded_once);
    buffer_append_byte(&canonical, '\n');
    write_query(arena, &canonical, request->url.query);
    buffer_append_byte(&canonical, '\n');
    const char *names = write_headers(arena, &canonical, request, added);
    buffer_printf(&canonical, "\n%s\n%s", names, body_hash);

    const char *scope = text_format(arena, "%.8s/%s/%s/aws4_request", stamp, signer->region, signer->service);
    const char *text = text_format(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", stamp, scope,
                                   hash_hex(hash_of(buffer_bytes(&canonical))).text);
    const char *value =
        text_format(arena, "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                    signer->key_id, scope, names, hash_hex(sign(arena, signer->key, scope, text)).text);
    PUSH(arena, &added, (HttpHeader){"Authorization", value});
    return added;
}
