/* A machine's own side of getting a certificate: a new ECDSA P-256 key, and a request that proves holding it.
 */
#pragma once

#include "lib/base/secret.h"

typedef struct {
    Secret *key;       /* PKCS #8 PEM; lives as long as the arena */
    Bytes request_pem; /* PKCS #10. It names nobody: the authority decides who the key belongs to */
} CertificateRequest;

MUST_USE Result certificate_request_new(Arena *arena, CertificateRequest *request);
