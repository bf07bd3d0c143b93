/* Ed25519 keys (libsodium). On disk they are the PEM files that `openssl genpkey -algorithm ed25519` and
 * `openssl pkey -pubout` write; in JSON a public key is the base64 of its 32 bytes. */
#pragma once

#include "lib/base/secret.h"

#define SIGNATURE_SIZE 64

typedef struct {
    uint8_t bytes[32];
} PublicKey;
typedef LIST(PublicKey) PublicKeys;

typedef struct {
    Secret *secret; /* lives as long as the arena given when it was made; zeros in a forked child */
    PublicKey public_key;
} SigningKey;

typedef struct {
    uint8_t bytes[SIGNATURE_SIZE];
} Signature;

typedef struct {
    char text[33];
} KeyId;

SigningKey signing_key_generate(Arena *arena);
Secret *signing_key_pem(Arena *arena, const SigningKey *key);

/* Takes PEM or bare base64. */
MUST_USE Result public_key_parse(Bytes text, PublicKey *key);
char *public_key_pem(Arena *arena, PublicKey key);
char *public_key_text(Arena *arena, PublicKey key); /* base64 */
/* The first 16 bytes of the key's SHA-256, in hex. */
KeyId key_id(PublicKey key);

Signature key_sign(const SigningKey *key, Bytes message);
MUST_USE bool key_verify(PublicKey key, Bytes message, Bytes signature);

/* A sealed box that only the holder of the signing key can open; unsealing anything else gives NULL. */
Bytes key_seal(Arena *arena, PublicKey key, const Secret *plain);
Secret *key_unseal(const SigningKey *key, Bytes box);

/* Key files. `source` is what secret_read() takes. Saving writes `path` (0600) and `path`.pub. */
MUST_USE Result signing_key_load(Arena *arena, const char *source, SigningKey *key);
MUST_USE Result signing_key_save(const SigningKey *key, const char *path);
MUST_USE Result public_key_load(const char *path, PublicKey *key);
MUST_USE Result public_keys_load(Arena *arena, Texts paths, PublicKeys *keys); /* appends */
