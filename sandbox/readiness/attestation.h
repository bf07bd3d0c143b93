/* The two signed documents of the cutover to production: a cosignature of the sandbox decision, and the
 * attestation that gathers cosignatures, a host's smoke test and a commit's CI checks. */
#pragma once

#include "lib/wire/envelope.h"

#define COSIGNATURE_KIND "cosignature"
#define ATTESTATION_KIND "attestation"
#define CUTOVER_VERSION 1
#define COSIGNERS_MIN 3

/* The jobs of .github/workflows/cutover.yml; ends with NULL. */
extern const char *const required_checks[];

typedef struct {
    Hash record_hash;
    int64_t signed_at;
} Cosignature;

/* What `capgate doctor` found of a host's primitives. */
typedef struct {
    const char *verdict;
    const char *backend;
    const char *commit; /* of the supervisor that tried them */
    Texts reasons;
} SmokeTest;

typedef struct {
    const char *name;
    int64_t id;
    const char *commit;
    const char *conclusion; /* GitHub's, or its status while the check has none */
} CheckRun;
typedef LIST(CheckRun) CheckRuns;
typedef LIST(Envelope) Envelopes;

typedef struct {
    const char *commit;
    const char *api_url;
    const char *repository;
    Hash record_hash;
    Envelopes cosignatures;
    SmokeTest smoke;
    CheckRuns checks;
    int64_t attested_at;
} Attestation;

extern const Shape cosignature_shape;
extern const Shape smoke_test_shape;
extern const Shape attestation_shape;

/* docs/security.md as it stood when this program was built. */
Bytes decision_record(void);
