/* OpenSSL's plain SHA-256 calls need no allocation and no provider, so the static shell can use them. */
#define OPENSSL_API_COMPAT 10101

#include "lib/wire/hash.h"

#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>

#define PREFIX "sha256:"

_Static_assert(sizeof(SHA256_CTX) <= sizeof(Hasher), "a Hasher must hold OpenSSL's state");

Hasher hasher_new(void) {
    Hasher hasher = {0};
    SHA256_Init((SHA256_CTX *)hasher.state);
    return hasher;
}

void hasher_add(Hasher *hasher, Bytes bytes) {
    SHA256_Update((SHA256_CTX *)hasher->state, bytes.data, bytes.size);
}

Hash hasher_finish(Hasher *hasher) {
    Hash hash;
    SHA256_Final(hash.bytes, (SHA256_CTX *)hasher->state);
    return hash;
}

Hash hash_of(Bytes bytes) {
    Hasher hasher = hasher_new();
    hasher_add(&hasher, bytes);
    return hasher_finish(&hasher);
}

Hash hmac_sha256(Bytes key, Bytes message) {
    Hash mac;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key.data, key.size);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)message.data, message.size);
    crypto_auth_hmacsha256_final(&state, mac.bytes);
    return mac;
}

bool hash_equal(Hash left, Hash right) {
    return memcmp(left.bytes, right.bytes, HASH_SIZE) == 0;
}

bool hash_present(Hash hash) {
    return !hash_equal(hash, (Hash){0});
}

Bytes hash_bytes(const Hash *hash) {
    return (Bytes){(const char *)hash->bytes, HASH_SIZE};
}

HashText hash_text(Hash hash) {
    HashText shown = {PREFIX};
    hex_write(hash_bytes(&hash), shown.text + strlen(PREFIX));
    return shown;
}

HashText hash_hex(Hash hash) {
    HashText shown = {""};
    hex_write(hash_bytes(&hash), shown.text);
    return shown;
}

bool hash_parse(const char *text, Hash *hash) {
    return text_starts_with(text, PREFIX) &&
           hex_decode(bytes_of(text + strlen(PREFIX)), hash->bytes, HASH_SIZE);
}

void json_set_hash(Json *object, const char *key, Hash hash) {
    if (hash_present(hash))
        json_set_text(object, key, hash_text(hash).text);
}
