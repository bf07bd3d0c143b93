#include "lib/wire/keys.h"

#include "lib/base/file.h"
#include "lib/wire/hash.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY_SIZE 32
#define DER_MAX 48
#define PEM_MAX 160

/* RFC 8410 gives Ed25519 keys one DER form each: a fixed head, then the 32 bytes. */
typedef struct {
    const char *label;
    Bytes head;
} PemForm;

static const PemForm private_form = {
    "PRIVATE KEY", {"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16}};
static const PemForm public_form = {"PUBLIC KEY", {"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12}};

static void write_pem(const PemForm *form, const void *key, char pem[PEM_MAX]) {
    uint8_t der[DER_MAX];
    char body[sodium_base64_ENCODED_LEN(DER_MAX, sodium_base64_VARIANT_ORIGINAL)];
    memcpy(mempcpy(der, form->head.data, form->head.size), key, KEY_SIZE);
    sodium_bin2base64(body, sizeof body, der, form->head.size + KEY_SIZE, sodium_base64_VARIANT_ORIGINAL);
    snprintf(pem, PEM_MAX, "-----BEGIN %s-----\n%s\n-----END %s-----\n", form->label, body, form->label);
    sodium_memzero(der, sizeof der);
    sodium_memzero(body, sizeof body);
}

static bool read_base64(Bytes text, Bytes head, uint8_t key[KEY_SIZE]) {
    uint8_t der[DER_MAX];
    size_t size = 0;
    bool good = text.data &&
                sodium_base642bin(der, sizeof der, text.data, text.size, " \t\r\n", &size, NULL,
                                  sodium_base64_VARIANT_ORIGINAL) == 0 &&
                size == head.size + KEY_SIZE && memcmp(der, head.data, head.size) == 0;
    if (good)
        memcpy(key, der + head.size, KEY_SIZE);
    sodium_memzero(der, sizeof der);
    return good;
}

static bool read_pem(const PemForm *form, Bytes pem, uint8_t key[KEY_SIZE]) {
    char begin[32];
    size_t length = (size_t)snprintf(begin, sizeof begin, "-----BEGIN %s-----", form->label);
    const char *start = pem.data ? memmem(pem.data, pem.size, begin, length) : NULL;
    if (!start)
        return false;
    Bytes rest = bytes_slice(pem, (size_t)(start - pem.data) + length, SIZE_MAX), body;
    return bytes_split(&rest, '-', &body) && read_base64(body, form->head, key);
}

static SigningKey key_from_seed(Arena *arena, uint8_t seed[KEY_SIZE]) {
    void *secret;
    SigningKey key = {secret_tie(arena, secret_blank(crypto_sign_SECRETKEYBYTES, &secret))};
    secret_keep_from_children(key.secret);
    crypto_sign_seed_keypair(key.public_key.bytes, secret, seed);
    sodium_memzero(seed, KEY_SIZE);
    return key;
}

SigningKey signing_key_generate(Arena *arena) {
    uint8_t seed[KEY_SIZE];
    random_fill(seed, sizeof seed);
    return key_from_seed(arena, seed);
}

static Result signing_key_from_pem(Arena *arena, const Secret *pem, SigningKey *key) {
    uint8_t seed[KEY_SIZE];
    if (!read_pem(&private_form, secret_reveal(pem), seed))
        return fail(REASON_INVALID_REQUEST, "this is not an unencrypted Ed25519 private key in PEM form");
    *key = key_from_seed(arena, seed);
    return ok();
}

Secret *signing_key_pem(Arena *arena, const SigningKey *key) {
    char pem[PEM_MAX];
    write_pem(&private_form, secret_reveal(key->secret).data, pem);
    Secret *secret = secret_tie(arena, secret_new(bytes_of(pem)));
    sodium_memzero(pem, sizeof pem);
    return secret;
}

Result public_key_parse(Bytes text, PublicKey *key) {
    if (read_pem(&public_form, text, key->bytes) || read_base64(text, BYTES(""), key->bytes))
        return ok();
    if (bytes_contains(text, BYTES("PRIVATE KEY")))
        return fail(REASON_INVALID_REQUEST, "this is a private key; give the public one");
    return fail(REASON_INVALID_REQUEST, "this is not an Ed25519 public key, in PEM form or base64");
}

char *public_key_pem(Arena *arena, PublicKey key) {
    char *pem = arena_alloc(arena, PEM_MAX, 1);
    write_pem(&public_form, key.bytes, pem);
    return pem;
}

char *public_key_text(Arena *arena, PublicKey key) {
    return base64_encode(arena, (Bytes){(const char *)key.bytes, KEY_SIZE});
}

KeyId key_id(PublicKey key) {
    KeyId id = {""};
    Hash hash = hash_of((Bytes){(const char *)key.bytes, KEY_SIZE});
    hex_write(bytes_slice(hash_bytes(&hash), 0, 16), id.text);
    return id;
}

Signature key_sign(const SigningKey *key, Bytes message) {
    Signature signature;
    crypto_sign_detached(signature.bytes, NULL, (const uint8_t *)message.data, message.size,
                         (const uint8_t *)secret_reveal(key->secret).data);
    return signature;
}

bool key_verify(PublicKey key, Bytes message, Bytes signature) {
    return signature.size == SIGNATURE_SIZE &&
           crypto_sign_verify_detached((const uint8_t *)signature.data, (const uint8_t *)message.data,
                                       message.size, key.bytes) == 0;
}

Result signing_key_load(Arena *arena, const char *source, SigningKey *key) {
    AUTO_SECRET Secret *pem = NULL;
    TRY(secret_read(source, &pem));
    return in_context(signing_key_from_pem(arena, pem, key), "%s", source);
}

/* The public half goes first, so a private key that exists always has one. */
Result signing_key_save(const SigningKey *key, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(file_replace(text_format(arena, "%s.pub", path), bytes_of(public_key_pem(arena, key->public_key)),
                     0644));
    return file_replace(path, secret_reveal(signing_key_pem(arena, key)), 0600);
}

Result public_key_load(const char *path, PublicKey *key) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text;
    TRY(file_read_text(arena, path, 64 * KIB, &text));
    return in_context(public_key_parse(text, key), "%s", path);
}

Result public_keys_load(Arena *arena, Texts paths, PublicKeys *keys) {
    for (size_t i = 0; i < paths.count; i++) {
        PublicKey key;
        TRY(public_key_load(paths.items[i], &key));
        PUSH(arena, keys, key);
    }
    return ok();
}

Bytes key_seal(Arena *arena, PublicKey key, const Secret *plain) {
    Bytes message = secret_reveal(plain);
    uint8_t recipient[crypto_box_PUBLICKEYBYTES];
    size_t size = message.size + crypto_box_SEALBYTES;
    uint8_t *box = arena_alloc(arena, size, 1);
    /* For a key that is no point of the curve, the box stays zeroed and never opens. */
    if (sodium_init() >= 0 && crypto_sign_ed25519_pk_to_curve25519(recipient, key.bytes) == 0)
        crypto_box_seal(box, (const uint8_t *)message.data, message.size, recipient);
    return (Bytes){(const char *)box, size};
}

Secret *key_unseal(const SigningKey *key, Bytes box) {
    uint8_t recipient[crypto_box_PUBLICKEYBYTES];
    void *opener = NULL, *message = NULL;
    AUTO_SECRET Secret *converted = secret_blank(crypto_box_SECRETKEYBYTES, &opener);
    if (box.size <= crypto_box_SEALBYTES ||
        crypto_sign_ed25519_pk_to_curve25519(recipient, key->public_key.bytes) != 0)
        return NULL;
    crypto_sign_ed25519_sk_to_curve25519(opener, (const uint8_t *)secret_reveal(key->secret).data);
    Secret *plain = secret_blank(box.size - crypto_box_SEALBYTES, &message);
    if (crypto_box_seal_open(message, (const uint8_t *)box.data, box.size, recipient,
                             (const uint8_t *)secret_reveal(converted).data) != 0) {
        secret_free(plain);
        return NULL;
    }
    return plain;
}
