#include "gateway/sign_in/id_token.h"

#include "lib/base/clock.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <string.h>

#define RSA_BITS_MIN 2048
#define COORDINATE_SIZE ((size_t)32)
#define ISSUED_WITHIN_MS (10 * MINUTE_MS)

static Result require(bool held, const char *problem) {
    return held ? ok() : fail(REASON_UNAUTHENTICATED, "the provider's ID token %s", problem);
}

static Bytes decoded_member(Arena *arena, const Json *key, const char *name) {
    Bytes bytes;
    return base64url_decode(arena, json_bytes(json_get(key, name)), &bytes) ? bytes : (Bytes){0};
}

static void release_number(void *number) {
    BN_free(number);
}

static BIGNUM *number_of(Bytes bytes) {
    return BN_bin2bn((const uint8_t *)bytes.data, (int)bytes.size, NULL);
}

static bool push_number(Arena *arena, OSSL_PARAM_BLD *builder, const char *name, Bytes bytes) {
    BIGNUM *number = number_of(bytes);
    arena_defer(arena, release_number, number);
    return number && OSSL_PARAM_BLD_push_BN(builder, name, number) == 1;
}

static bool describe_key(Arena *arena, const Json *key, bool rsa, OSSL_PARAM_BLD *builder) {
    if (rsa)
        return push_number(arena, builder, OSSL_PKEY_PARAM_RSA_N, decoded_member(arena, key, "n")) &&
               push_number(arena, builder, OSSL_PKEY_PARAM_RSA_E, decoded_member(arena, key, "e"));
    Bytes x = decoded_member(arena, key, "x"), y = decoded_member(arena, key, "y");
    if (!bytes_is(json_bytes(json_get(key, "crv")), "P-256") || x.size != COORDINATE_SIZE ||
        y.size != COORDINATE_SIZE)
        return false;
    char *point = arena_alloc(arena, 1 + 2 * COORDINATE_SIZE, 1);
    point[0] = POINT_CONVERSION_UNCOMPRESSED;
    memcpy(mempcpy(point + 1, x.data, x.size), y.data, y.size);
    return OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) == 1 &&
           OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point,
                                            1 + 2 * COORDINATE_SIZE) == 1;
}

static EVP_PKEY *load_key(Arena *arena, const Json *key, bool rsa) {
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *parameters =
        builder && describe_key(arena, key, rsa, builder) ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, rsa ? "RSA" : "EC", NULL);
    EVP_PKEY *loaded = NULL;
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &loaded, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(builder);
    return loaded;
}

/* JOSE writes r and s side by side; OpenSSL wants DER. */
static Bytes ecdsa_der(Arena *arena, Bytes raw) {
    ECDSA_SIG *signature = raw.size == 2 * COORDINATE_SIZE ? ECDSA_SIG_new() : NULL;
    uint8_t *der = arena_alloc(arena, 80, 1), *end = der;
    if (signature && ECDSA_SIG_set0(signature, number_of(bytes_slice(raw, 0, COORDINATE_SIZE)),
                                    number_of(bytes_slice(raw, COORDINATE_SIZE, COORDINATE_SIZE))) == 1)
        i2d_ECDSA_SIG(signature, &end);
    ECDSA_SIG_free(signature);
    return (Bytes){(const char *)der, (size_t)(end - der)};
}

static bool key_signed(Arena *arena, const Json *key, bool rsa, Bytes message, Bytes signature) {
    EVP_PKEY *loaded = load_key(arena, key, rsa);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    Bytes encoded = rsa ? signature : ecdsa_der(arena, signature);
    bool good = loaded && context && (!rsa || EVP_PKEY_get_bits(loaded) >= RSA_BITS_MIN) &&
                EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, loaded) == 1 &&
                EVP_DigestVerify(context, (const uint8_t *)encoded.data, encoded.size,
                                 (const uint8_t *)message.data, message.size) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(loaded);
    ERR_clear_error();
    return good;
}

static bool is(const Json *object, const char *name, const char *value) {
    return bytes_is(json_bytes(json_get(object, name)), value);
}

static Result check_signature(Arena *arena, const Json *header, const Json *keys, Bytes message,
                              Bytes signature) {
    bool rsa = is(header, "alg", "RS256");
    TRY(require(rsa || is(header, "alg", "ES256"), "is not signed with RS256 or ES256"));
    TRY(require(!json_get(header, "crit"), "needs an extension that capgate lacks"));
    const Json *id = json_get(header, "kid");
    for (size_t i = 0; i < json_count(keys); i++) {
        const Json *key = json_at(keys, i);
        bool suits = is(key, "kty", rsa ? "RSA" : "EC") && !is(key, "use", "enc") &&
                     (!id || json_same(id, json_get(key, "kid")));
        if (suits && key_signed(arena, key, rsa, message, signature))
            return ok();
    }
    return require(false, "is not signed by one of its keys");
}

static Result check_claims(const Json *claims, const IdTokenTerms *terms) {
    const Json *audience = json_get(claims, "aud");
    if (json_type(audience) == JSON_ARRAY && audience->count == 1)
        audience = json_at(audience, 0);
    double now = (double)terms->now, issued = json_double(json_get(claims, "iat")) * SECOND_MS;
    TRY(require(is(claims, "iss", terms->issuer), "names another issuer"));
    TRY(require(bytes_is(json_bytes(audience), terms->client_id), "is not for this client alone"));
    TRY(require(!json_get(claims, "azp") || is(claims, "azp", terms->client_id),
                "was issued to another client"));
    TRY(require(json_double(json_get(claims, "exp")) * SECOND_MS > now, "has expired; check both clocks"));
    TRY(require(issued > now - ISSUED_WITHIN_MS && issued < now + ISSUED_WITHIN_MS,
                "was not issued just now; check both clocks"));
    TRY(require(is(claims, "nonce", terms->nonce), "belongs to another sign-in"));
    const char *subject = json_get_text(claims, "sub");
    return require(subject && *subject, "names no subject");
}

static bool decode_object(Arena *arena, Bytes part, Json **object) {
    Bytes text;
    return base64url_decode(arena, part, &text) && succeeded(json_parse(arena, text, object)) &&
           json_type(*object) == JSON_OBJECT;
}

Result id_token_open(Arena *arena, const char *token, const IdTokenTerms *terms, Json **claims) {
    Bytes rest = bytes_of(token), head = {0}, payload = {0}, signature = {0};
    Json *header = NULL;
    TRY(require(bytes_split(&rest, '.', &head) && bytes_split(&rest, '.', &payload) &&
                    base64url_decode(arena, rest, &signature) && decode_object(arena, head, &header),
                "is missing or malformed"));
    TRY(check_signature(arena, header, json_get(terms->key_set, "keys"),
                        (Bytes){token, head.size + 1 + payload.size}, signature));
    TRY(require(decode_object(arena, payload, claims), "is malformed"));
    return check_claims(*claims, terms);
}
