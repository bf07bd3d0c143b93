#include "proxy/keyring.h"

#include "lib/base/file.h"
#include "lib/wire/hash.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define KEY_SIZE ((size_t)crypto_aead_xchacha20poly1305_ietf_KEYBYTES)
#define NONCE_SIZE ((size_t)crypto_aead_xchacha20poly1305_ietf_NPUBBYTES)
#define TAG_SIZE ((size_t)crypto_aead_xchacha20poly1305_ietf_ABYTES)
#define LINE_SIZE ((size_t)45) /* with its newline */

struct Keyring {
    Arena *arena;
    Texts ids;
    LIST(const Secret *) keys;
};

static const char *id_of(Arena *arena, Bytes key) {
    Hasher hasher = hasher_new();
    hasher_add(&hasher, BYTES("capgate/master-key-id/1\n"));
    hasher_add(&hasher, key);
    return text_format(arena, "mk_%.16s", hash_hex(hasher_finish(&hasher)).text);
}

static Result parse(Keyring *keyring, Bytes text) {
    size_t number = 0;
    for (Bytes line; bytes_split(&text, '\n', &line);) {
        number++;
        line = bytes_trim(line);
        if (line.size == 0 || line.data[0] == '#')
            continue;
        void *bytes;
        const Secret *key = secret_tie(keyring->arena, secret_blank(KEY_SIZE, &bytes));
        size_t size = 0;
        if (sodium_base642bin(bytes, KEY_SIZE, line.data, line.size, NULL, &size, NULL,
                              sodium_base64_VARIANT_ORIGINAL) != 0 ||
            size != KEY_SIZE)
            return fail(REASON_USAGE, "line %zu is not a master key: 32 random bytes in base64", number);
        PUSH(keyring->arena, &keyring->keys, key);
        PUSH(keyring->arena, &keyring->ids, id_of(keyring->arena, secret_reveal(key)));
    }
    return keyring->ids.count ? ok() : fail(REASON_USAGE, "it holds no master key");
}

Result keyring_load(const char *source, Keyring **keyring) {
    if (sodium_init() < 0)
        return fail(REASON_INTERNAL, "libsodium did not start.");
    AUTO_SECRET Secret *text = NULL;
    TRY(secret_read(source, &text));
    Arena *arena = arena_new();
    Keyring *made = NEW(arena, Keyring);
    made->arena = arena;
    Result result = in_context(parse(made, secret_reveal(text)), "%s", source);
    if (failed(result))
        keyring_free(made);
    else
        *keyring = made;
    return result;
}

void keyring_free(Keyring *keyring) {
    if (keyring)
        arena_free(keyring->arena);
}

Texts keyring_ids(const Keyring *keyring) {
    return keyring->ids;
}

Result keyring_file_add(Arena *arena, const char *path, const char **id) {
    AUTO_SECRET Secret *before = NULL;
    if (file_exists(path)) {
        Keyring *checked = NULL;
        TRY(keyring_load(path, &checked));
        keyring_free(checked);
        TRY(secret_read(path, &before));
    }
    AUTO_SECRET Secret *key = secret_random(KEY_SIZE);
    size_t kept = before ? secret_reveal(before).size + 1 : 0;
    void *memory;
    AUTO_SECRET Secret *after = secret_blank(kept + LINE_SIZE, &memory);
    char *text = memory;
    if (before) {
        memcpy(text, secret_reveal(before).data, kept - 1);
        text[kept - 1] = '\n';
    }
    sodium_bin2base64(text + kept, LINE_SIZE, (const unsigned char *)secret_reveal(key).data, KEY_SIZE,
                      sodium_base64_VARIANT_ORIGINAL);
    text[kept + LINE_SIZE - 1] = '\n';
    if (id)
        *id = id_of(arena, secret_reveal(key));
    return file_replace(path, secret_reveal(after), 0600);
}

static const unsigned char *find(const Keyring *keyring, const char *id) {
    for (size_t i = 0; i < keyring->ids.count; i++)
        if (text_equal(keyring->ids.items[i], id))
            return (const unsigned char *)secret_reveal(keyring->keys.items[i]).data;
    return NULL;
}

static Result lacks(const char *id) {
    return fail(REASON_SECRET_UNAVAILABLE, "This gateway's key file lacks the master key %s.", id);
}

Result keyring_seal(const Keyring *keyring, Arena *arena, const char *key_id, Bytes binding, Bytes plain,
                    Sealed *sealed) {
    const unsigned char *key = find(keyring, key_id);
    if (!key)
        return lacks(key_id);
    size_t size = NONCE_SIZE + plain.size + TAG_SIZE;
    unsigned char *box = arena_alloc(arena, size, 1);
    random_fill(box, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(box + NONCE_SIZE, NULL, (const unsigned char *)plain.data,
                                               plain.size, (const unsigned char *)binding.data, binding.size,
                                               NULL, box, key);
    *sealed = (Sealed){text_copy(arena, key_id), {(const char *)box, size}};
    return ok();
}

size_t sealed_plain_size(Sealed sealed) {
    return sealed.box.size > NONCE_SIZE + TAG_SIZE ? sealed.box.size - NONCE_SIZE - TAG_SIZE : 0;
}

Result keyring_open_into(const Keyring *keyring, Sealed sealed, Bytes binding, void *room) {
    const unsigned char *key = find(keyring, sealed.key_id), *box = (const unsigned char *)sealed.box.data;
    if (!key)
        return lacks(sealed.key_id);
    if (sealed.box.size >= NONCE_SIZE + TAG_SIZE &&
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            room, NULL, NULL, box + NONCE_SIZE, sealed.box.size - NONCE_SIZE,
            (const unsigned char *)binding.data, binding.size, box, key) == 0)
        return ok();
    return fail(REASON_SECRET_UNAVAILABLE,
                "The stored secret was altered or moved, and does not open; set it again.");
}

Result keyring_open(const Keyring *keyring, Arena *arena, Sealed sealed, Bytes binding,
                    const Secret **plain) {
    void *room;
    *plain = secret_tie(arena, secret_blank(sealed_plain_size(sealed), &room));
    return keyring_open_into(keyring, sealed, binding, room);
}
