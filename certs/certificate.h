/* X.509 certificates and who they name. Role, org and specialist travel in one URI name,
 * capgate://runner/ID/ORG/SPECIALIST/BUILD or capgate://worker/ID or capgate://gateway/ID.
 * The person that a runner is bound to is in a second, urn:capgate:person:NAME, which older runners pass
 * over. PEM may have CRLF line ends, a byte-order mark, and no final newline. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/hash.h"

/* How far ahead of ours an issuer's clock may be. */
#define CERTIFICATE_SKEW_MS (5 * MINUTE_MS)

typedef enum { PEER_NONE, PEER_RUNNER, PEER_WORKER, PEER_GATEWAY } PeerRole;

typedef struct {
    PeerRole role; /* PEER_NONE if the certificate names no capgate identity */
    const char *id;
    const char *org; /* this and the rest: runners only */
    const char *specialist;
    Hash build;
    const char *on_behalf_of; /* NULL unless it is bound to a person */
} PeerIdentity;

typedef struct {
    PeerIdentity identity;
    Texts hosts;        /* its DNS names and IP addresses */
    const char *serial; /* lower-case hex */
    Hash fingerprint;   /* of the DER */
    int64_t not_before;
    int64_t not_after;
    Hash authority; /* the fingerprint of the trusted certificate that it chains to, once it is verified */
    int64_t trusted_until; /* likewise: when the first certificate of that chain ends */
} Certificate;

/* The first certificate in PEM text, or one in DER. Nothing is verified. */
MUST_USE Result certificate_parse(Arena *arena, Bytes pem_or_der, Certificate *certificate);
/* When to renew: once two thirds of its life have passed. */
int64_t certificate_renew_at(const Certificate *certificate);

const char *peer_role_name(PeerRole role);
char *peer_identity_uri(Arena *arena, const PeerIdentity *identity);
MUST_USE Result peer_identity_parse(Arena *arena, Bytes uri, PeerIdentity *identity);
#define PERSON_URI_PREFIX "urn:capgate:person:"
char *peer_person_uri(Arena *arena, const char *name);
MUST_USE Result peer_person_parse(Arena *arena, Bytes uri, const char **name);

/* The authorities that a listener trusts. Lives as long as the arena. */
typedef struct Trust Trust;
MUST_USE Result trust_new(Arena *arena, Bytes pem, Trust **trust);
/* Whether the certificate with this fingerprint is one of them. */
bool trust_holds(const Trust *trust, Hash authority);
/* Checks a client's chain (leaf first; each item DER or PEM), dates and key purpose at `now`, and describes
 * the leaf. Fails with certificate_invalid, or clock_skew for one dated past CERTIFICATE_SKEW_MS ahead. */
MUST_USE Result trust_verify_client(const Trust *trust, Arena *arena, const Bytes *chain, size_t count,
                                    int64_t now, Certificate *leaf);
/* The same, but the leaf, and only the leaf, may have ended less than `grace_ms` ago. */
MUST_USE Result trust_verify_lapsed_client(const Trust *trust, Arena *arena, const Bytes *chain, size_t count,
                                           int64_t now, int64_t grace_ms, Certificate *leaf);
