/* The master keys, and sealing under them (XChaCha20-Poly1305). A key file holds one key a line, 32 bytes in
 * base64, oldest first. What is sealed opens only with the same binding: the text that says whose it is. */
#pragma once

#include "lib/base/secret.h"

typedef struct Keyring Keyring;

/* `source` is what secret_read() takes. */
MUST_USE Result keyring_load(const char *source, Keyring **keyring);
void keyring_free(Keyring *keyring);       /* NULL is fine */
Texts keyring_ids(const Keyring *keyring); /* oldest first; never empty */

/* Appends a new key to the file, which is made (mode 0600) if it is absent. `id` may be NULL. */
MUST_USE Result keyring_file_add(Arena *arena, const char *path, const char **id);

typedef struct {
    const char *key_id;
    Bytes box;
} Sealed;

/* Both fail with secret_unavailable. The opened secret lives as long as the arena. */
MUST_USE Result keyring_seal(const Keyring *keyring, Arena *arena, const char *key_id, Bytes binding,
                             Bytes plain, Sealed *sealed);
MUST_USE Result keyring_open(const Keyring *keyring, Arena *arena, Sealed sealed, Bytes binding,
                             const Secret **plain);
/* The same into the caller's memory, of at least this size, which the caller wipes. */
size_t sealed_plain_size(Sealed sealed);
MUST_USE Result keyring_open_into(const Keyring *keyring, Sealed sealed, Bytes binding, void *room);
