/* The seal that turns the runner program into a runner build: its environment, first manifest, trusted keys
 * and build id. It is appended to the program's file, so the build's SHA-256 covers it. It holds no secret.
 */
#pragma once

#include "lib/wire/envelope.h"

#define RUNNER_PROGRAM_MAX ((size_t)(256 * MIB))

typedef struct {
    const char *build_id;
    const char *environment;
    const char *org;
    const char *specialist;
    Envelope manifest;
    Texts trusted_keys; /* base64 */
    bool minimal;
} Seal;

/* What to append to the program. */
Bytes seal_trailer(Arena *arena, const Seal *seal);
/* From the bytes of a whole build; not_found for a program that was never sealed. */
MUST_USE Result seal_read(Arena *arena, Bytes program, Seal *seal);
MUST_USE Result seal_keys(Arena *arena, const Seal *seal, PublicKeys *keys);
/* capgate-runner-{environment}-{policyHash}-{manifestHash}-{buildId}, with the hashes shortened. */
char *seal_build_name(Arena *arena, const Seal *seal, Hash policy_hash, Hash manifest_hash);
