/* The certificate authority: the built-in one, or an operator's own (a root, or an intermediate with its
 * chain). Renewing is issuing again for the identity in the old certificate. */
#pragma once

#include "certs/certificate.h"
#include "lib/base/secret.h"

typedef struct Authority Authority;

/* A private key and its certificate chain, leaf first, both PEM. They live as long as the arena. */
typedef struct {
    Secret *key;
    Bytes chain;
} Credential;

/* A new self-signed root. */
MUST_USE Result authority_generate(Arena *arena, const char *name, int64_t now, int64_t lifetime_ms,
                                   Credential *root);
/* Refuses a certificate that may not sign others, or a key that is not its own. Lives as long as the arena.
 */
MUST_USE Result authority_open(Arena *arena, const Credential *credential, Authority **authority);

/* Runners get client certificates; workers and gateways get ones for both client and server use. */
typedef struct {
    PeerIdentity identity;
    Texts hosts; /* DNS names and IP addresses that it serves under */
    int64_t now;
    int64_t lifetime_ms; /* cut to the authority's own end */
} CertificateOrder;

/* Takes only the key from the request, after checking its signature and strength (invalid_request).
 * `chain` is the new certificate and the authority's intermediates. `issued` may be NULL. */
MUST_USE Result authority_issue(const Authority *authority, Arena *arena, Bytes request_pem,
                                const CertificateOrder *order, Bytes *chain, Certificate *issued);
/* The same with a new key, for a daemon on the authority's own host. */
MUST_USE Result authority_issue_credential(const Authority *authority, Arena *arena,
                                           const CertificateOrder *order, Credential *credential);

/* `key_source` is what secret_read() takes. Saving writes the key with mode 0600. */
MUST_USE Result credential_load(Arena *arena, const char *chain_path, const char *key_source,
                                Credential *credential);
MUST_USE Result credential_save(const Credential *credential, const char *chain_path, const char *key_path);
