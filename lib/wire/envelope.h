/* The one envelope around everything signed but a checkpoint. The signature covers "capgate/KIND/VERSION",
 * a newline and the payload's bytes, so a document of one kind can never pass as another. */
#pragma once

#include "lib/wire/keys.h"
#include "lib/wire/shape.h"

typedef struct {
    const char *kind;
    int64_t version;
    const char *key_id;
    Bytes payload; /* not to be trusted before envelope_verify() */
    Bytes signature;
} Envelope;

extern const Shape envelope_shape;

Envelope envelope_sign(Arena *arena, const SigningKey *key, const char *kind, int64_t version, Bytes payload);
/* signature_invalid unless it is of this kind and version and one of the trusted keys signed it. */
MUST_USE Result envelope_verify(const Envelope *envelope, const char *kind, int64_t version,
                                PublicKeys trusted);

/* The same two, from a struct to the envelope's JSON text and back. The payload is parsed only once verified.
 */
Bytes envelope_seal(Arena *arena, const SigningKey *key, const char *kind, int64_t version,
                    const Shape *shape, const void *value);
MUST_USE Result envelope_open(Arena *arena, Bytes text, const char *kind, int64_t version, PublicKeys trusted,
                              const Shape *shape, void *value);
