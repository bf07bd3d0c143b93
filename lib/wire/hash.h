/* SHA-256, and its written form: "sha256:" and lower-case hex. An all-zero Hash means absent. */
#pragma once

#include "lib/wire/json.h"

#define HASH_SIZE 32

typedef struct {
    uint8_t bytes[HASH_SIZE];
} Hash;

typedef struct {
    char text[72];
} HashText;

Hash hash_of(Bytes bytes);
Hash hmac_sha256(Bytes key, Bytes message);
bool hash_equal(Hash left, Hash right);
bool hash_present(Hash hash);
Bytes hash_bytes(const Hash *hash);

/* These texts last as long as the expression or variable that holds them. */
HashText hash_text(Hash hash);
HashText hash_hex(Hash hash);                                 /* without the prefix */
MUST_USE bool hash_parse(const char *text, Hash *hash);       /* NULL is false */
void json_set_hash(Json *object, const char *key, Hash hash); /* nothing if absent */

/* For bytes that arrive in pieces. It owns nothing, so it needs no release. */
typedef struct {
    uint64_t state[16];
} Hasher;
Hasher hasher_new(void);
void hasher_add(Hasher *hasher, Bytes bytes);
Hash hasher_finish(Hasher *hasher);
