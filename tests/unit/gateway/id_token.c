#include "gateway/sign_in/id_token.h"

#include "tests/support/check.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>

enum { NOW_S = 1700000000 };

static void release_key(void *key) {
    EVP_PKEY_free(key);
}

static EVP_PKEY *key_new(unsigned bits) {
    EVP_PKEY *key = EVP_RSA_gen(bits);
    cr_assert_not_null(key);
    arena_defer(test_arena(), release_key, key);
    return key;
}

static const char *encoded(const void *data, size_t size) {
    return base64url_encode(test_arena(), (Bytes){data, size});
}

static Json *key_set_of(EVP_PKEY *key) {
    BIGNUM *modulus = NULL;
    uint8_t bytes[512];
    cr_assert(EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_N, &modulus));
    const char *n = encoded(bytes, (size_t)BN_bn2bin(modulus, bytes));
    BN_free(modulus);
    return json("{'keys':[{'kty':'RSA','kid':'one','e':'AQAB','n':'%s'}]}", n);
}

/* A sound token, but for these changes to its header and its claims. */
static Result open_signed(EVP_PKEY *signer, EVP_PKEY *trusted, const char *header, const char *changes) {
    Json *claims = json("{'iss':'https://idp','aud':'capgate','sub':'7','nonce':'n','iat':%d,'exp':%d}",
                        NOW_S, NOW_S + 1);
    Bytes head = bytes_of(shown(set_members(json("{'alg':'RS256','kid':'one'}"), json("%s", header))));
    Bytes body = bytes_of(shown(set_members(claims, json("%s", changes))));
    Bytes message = bytes_of(format("%s.%s", encoded(head.data, head.size), encoded(body.data, body.size)));
    uint8_t signature[512];
    size_t size = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    cr_assert(EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, signer) == 1 &&
              EVP_DigestSign(context, signature, &size, (const uint8_t *)message.data, message.size) == 1);
    EVP_MD_CTX_free(context);
    IdTokenTerms terms = {"https://idp", "capgate", "n", key_set_of(trusted), NOW_S * INT64_C(1000)};
    return id_token_open(test_arena(), format("%s.%s", message.data, encoded(signature, size)), &terms,
                         &claims);
}

Test(id_token, each_check_refuses_by_name) {
    const char *const cases[][3] = {
        {"{'alg':'none'}", "{}", "is not signed with RS256 or ES256"},
        {"{'alg':'HS256'}", "{}", "is not signed with RS256 or ES256"},
        {"{'alg':'ES256'}", "{}", "is not signed by one of its keys"},
        {"{'kid':'two'}", "{}", "is not signed by one of its keys"},
        {"{'crit':['b64']}", "{}", "needs an extension"},
        {"{}", "{'iss':'https://idp/'}", "names another issuer"},
        {"{}", "{'aud':['capgate','other']}", "is not for this client alone"},
        {"{}", "{'azp':'other'}", "was issued to another client"},
        {"{}", "{'exp':1700000000}", "has expired"},
        {"{}", "{'iat':1699999400}", "was not issued just now"},
        {"{}", "{'iat':1700000600}", "was not issued just now"},
        {"{}", "{'nonce':'m'}", "belongs to another sign-in"},
        {"{}", "{'sub':''}", "names no subject"},
    };
    EVP_PKEY *key = key_new(2048), *weak = key_new(1024);
    assert_ok(open_signed(key, key, "{}", "{}"));
    assert_ok(open_signed(key, key, "{}", "{'aud':['capgate'],'azp':'capgate','iat':1699999401}"));
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(open_signed(key, key, cases[i][0], cases[i][1]), REASON_UNAUTHENTICATED, cases[i][2]);
    assert_fails(open_signed(weak, key, "{}", "{}"), REASON_UNAUTHENTICATED, "one of its keys");
    assert_fails(open_signed(weak, weak, "{}", "{}"), REASON_UNAUTHENTICATED, "one of its keys");
}
