/* What this folder's files share about OpenSSL: ownership by arena, PEM in and out, and its errors as
 * Results. Nothing outside certs/ includes it. */
#pragma once

#include "certs/certificate.h"
#include "lib/base/secret.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

/* Certificates are dated this much early, so that a peer whose clock is behind accepts them. */
#define BACKDATING_MS CERTIFICATE_SKEW_MS

typedef STACK_OF(X509) Chain;

/* Each frees its object with the arena, and passes NULL through. */
X509 *own_certificate(Arena *arena, X509 *certificate);
X509_REQ *own_request(Arena *arena, X509_REQ *request);
EVP_PKEY *own_key(Arena *arena, EVP_PKEY *key);
Chain *chain_new(Arena *arena);

/* "what: OpenSSL's own words". Empties its error queue, which libcurl shares. */
MUST_USE Result fail_openssl(Reason reason, const char *what);

BIO *pem_source(Arena *arena, Bytes pem);
BIO *pem_sink(Arena *arena);
Bytes pem_written(Arena *arena, BIO *sink);

/* Adds every certificate in PEM text, or the one in DER. There must be at least one. */
MUST_USE Result chain_read(Arena *arena, Bytes pem_or_der, Chain *chain);
MUST_USE Result certificate_describe(Arena *arena, X509 *x509, Certificate *certificate);

MUST_USE Result key_generate(Arena *arena, EVP_PKEY **key, Secret **pem);
