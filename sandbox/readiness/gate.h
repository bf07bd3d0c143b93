/* The cutover gate: every reason why this build may not yet take production ops. Its options only say whom to
 * trust and where the attestation is; none of them waives anything, and a file that cannot be read is a
 * reason too. */
#pragma once

#include "lib/base/flags.h"
#include "lib/wire/supervision.h"
#include "sandbox/readiness/attestation.h"

typedef struct {
    const char *attestation;
    Texts attestation_keys;
    Texts cosigner_keys;
} GateOptions;

/* For a table of flags whose struct holds GateOptions at this offset. */
// clang-format off
#define GATE_FLAGS(at) \
    {"attestation", FLAG_TEXT, (at) + offsetof(GateOptions, attestation), "FILE", \
     "What `capgate cutover attest` wrote for this build."}, \
    {"attestation-key", FLAG_TEXTS, (at) + offsetof(GateOptions, attestation_keys), "FILE", \
     "A public key that may attest."}, \
    COSIGNER_FLAG((at) + offsetof(GateOptions, cosigner_keys))
#define COSIGNER_FLAG(at) \
    {"cosigner-key", FLAG_TEXTS, (at), "FILE", "The public key of a cosigner; give at least three."}
// clang-format on

typedef struct {
    const char *commit;
    Hash record_hash;
} BuildIdentity;
BuildIdentity this_build(void);

/* Each of these appends what it finds. The first reads the files that the options name. */
void gate_assess(Arena *arena, const GateOptions *options, BuildIdentity build, Shortfalls *shortfalls);
/* `sealed` is absent when there is no attestation. */
void gate_assess_sealed(Arena *arena, Bytes sealed, PublicKeys attesters, PublicKeys cosigners,
                        BuildIdentity build, Shortfalls *shortfalls);
/* All but the attestation's own signature. */
void gate_assess_contents(Arena *arena, const Attestation *attestation, PublicKeys cosigners,
                          BuildIdentity build, Shortfalls *shortfalls);

bool gate_reason(const char *reason); /* as against a host's */
bool commit_valid(const char *commit);
