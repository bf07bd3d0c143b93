/* A grant: the gateway's signed permission for one attempt at one op, on one start of one supervisor.
 * It binds by hash everything sent with it, and repeats what a sandbox needs of the manifest. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/manifest.h"
#include "lib/wire/session.h"

#define GRANT_KIND "grant"
/* It rises when a host of the release before would take a grant and misread it or its workspace. */
#define GRANT_VERSION 2
/* An op must start within this; it leaves room for two hosts' clocks to differ. */
#define GRANT_LIFETIME_MS (2 * MINUTE_MS)
#define GRANT_BYTES_MAX ((size_t)(4 * MIB))
#define GRANT_STDIO_MAX_BYTES (256 * MIB)

typedef struct {
    const char *org;
    const char *run_id;
    const char *op_id;
    int64_t attempt;
    OpKind op;
    Environment environment;
    Hash request_hash; /* of the request's bytes: op_request() */
    Hash manifest_hash;

    Hash workspace_hash; /* what the op must see */
    Hash base_hash;      /* the workspace that the delta starts from */
    Hash delta_hash;     /* of the delta's bytes, even if there are none: workspace_delta_write() */
    Hash content_hash;   /* artifact_write's contentRef, resolved; otherwise absent */
    int64_t content_size;
    /* Where the links in a file op's path lead; otherwise NULL. The shell follows no link itself, so it opens
     * only what the policy has judged. */
    const char *resolved_path;
    const char
        *from_run; /* optional: the run that this one started from, whose files the host may still have */

    SandboxMode mode;      /* the run's file mode */
    NetworkMode network;   /* what this op gets */
    Texts allowed_domains; /* these two are empty unless the network is allowlist */
    Texts allowed_address_ranges;
    Texts allowed_executables;
    Texts helper_executables;
    Texts runtime_paths;
    TextPairs env;
    Hash image;

    Limits limits;
    int64_t timeout_ms;       /* as held to the manifest and the run */
    int64_t max_output_bytes; /* inline */
    int64_t stdio_max_bytes;  /* kept of each of stdout and stderr */
    bool live;                /* someone waits for the output, so hold none back */
    bool redacted;            /* the gateway masks patterns in the output, so it is cut only between words */

    SessionTerms *session; /* a step's; otherwise NULL */

    const char *worker;   /* the one that may present it to a gateway */
    const char *start_id; /* the supervisor's */
    const char *nonce;
    int64_t expires_at;
} Grant;
extern const Shape grant_shape;

/* The envelope's JSON text. A report's grantHash is hash_of() these bytes. */
Bytes grant_seal(Arena *arena, const SigningKey *key, const Grant *grant);
/* Verifies (signature_invalid), and only then decodes. */
MUST_USE Result grant_open(Arena *arena, Bytes text, PublicKeys trusted, Grant *grant);
/* Decodes without verifying: for a worker, which only carries grants and decides nothing by them. */
MUST_USE Result grant_peek(Arena *arena, Bytes text, Grant *grant);

/* grant_invalid for another start id or request, and grant_expired from expires_at on. The caller keeps each
 * nonce until then, to refuse a second use. */
MUST_USE Result grant_check(const Grant *grant, const char *start_id, Hash request_hash, int64_t now);
