/* A sealed runner's standing with its gateway: enrolled, registered, and kept so in the background, where
 * it renews its certificate and refreshes its manifest.
 *
 * - Its key never leaves memory.
 * - It holds only a manifest that one of its build's keys signed, that stays within the seal, and that is
 *   no older than the last.
 *
 * Every function named runner_* yields. */
#pragma once

#include "certs/request.h"
#include "lib/wire/manifest.h"
#include "lib/wire/seal.h"
#include "lib/wire/sizes.h"
#include "runner/remote.h"

/* A manifest that a trusted key signed and that stays within the seal. */
typedef struct {
    Arena *arena;
    Envelope envelope;
    Manifest manifest;
} HeldManifest;

/* The program that is running, as read from its own file. */
typedef struct {
    Hash hash;
    Seal seal;
    PublicKeys trusted;
    Manifest manifest; /* the seal's */
} Build;

typedef struct {
    const char *gateway_url;
    Bytes authorities; /* absent: the system's */
    const Secret *bootstrap_token;
    const char *sandbox_mode; /* may be NULL */
    int64_t patience_ms;
} RunnerSettings;

typedef struct {
    Loop *loop;
    Arena *arena;
    const Build *build;
    RunnerSettings settings;
    Remote remote;
    const char *id;
    const char *person; /* that its certificate binds it to, in the gateway's spelling; or NULL */
    int64_t booted_at;
    int64_t renew_at;
    unsigned certificates; /* how many it has been issued */
    Arena *next_key_arena; /* while a request for a certificate is unanswered */
    CertificateRequest next_key;
    Semaphore certifying;
    HeldManifest held; /* a refresh frees it: copy what must outlive a wait */
    SizeLimits limits; /* of the gateway that it last registered with */
    Semaphore refreshing;
    HttpCancel stopping;
    TaskGroup renewers;
} Runner;

/* Reads, hashes and verifies the running program. */
MUST_USE Result build_load(Arena *arena, Build *build);

/* Enrols and registers. The runner stops when the arena is freed; `build` must last as long. */
MUST_USE Result runner_start(Loop *loop, Arena *arena, const Build *build, const RunnerSettings *settings,
                             Runner **runner);

/* Takes a certificate for a new key: with the bootstrap token the first time, and then with the old one. */
MUST_USE Result runner_certify(Runner *runner, bool patiently);
/* remote_call() as this runner. If its certificate has ended, as after a sleep, that is renewed first. */
MUST_USE Result runner_call(Runner *runner, Arena *arena, const RemoteCall *call, Json **reply);
/* Into `newest->arena`: signed by one of the build's keys and no older than the one held, but it may be
 * wider than the seal. */
MUST_USE Result runner_fetch_newest(Runner *runner, bool patiently, HeldManifest *newest);
/* Fetches the newest manifest and, if it is another, checks it, registers under it and holds it.
 * On failure the old one stays. */
MUST_USE Result runner_refresh(Runner *runner, bool patiently);
/* Whether a newer manifest may cure this refusal. */
bool refresh_may_cure(Reason reason);
