/* The gateway's certificates, its authority and the keys that it trusts. They are read as one set, and read
 * again when a file changes, so use them at once and keep no pointer across a wait. */
#pragma once

#include "certs/authority.h"
#include "lib/net/http.h"
#include "lib/wire/keys.h"

typedef struct {
    const char *certificate, *key;
    const char *people_certificate, *people_key; /* optional */
    const char *ca_certificate, *ca_key;
    const char *client_authorities; /* optional */
    Texts manifest_keys;            /* files, or folders of *.pub */
} CredentialFiles;

typedef struct Credentials {
    Arena *arena;
    TlsFiles machine;
    TlsFiles people;
    int64_t expires_at; /* the sooner of those two certificates' ends */
    Credential root;
    Authority *authority;
    PublicKeys manifest_keys;
} Credentials;

/* A key that came through a descriptor cannot be read twice, and is taken from `previous` (NULL at first). */
MUST_USE Result credentials_load(const CredentialFiles *files, const Credentials *previous,
                                 Credentials **credentials);
void credentials_free(Credentials *credentials);
/* Differs whenever one of the files has changed. */
Hash credentials_stamp(const CredentialFiles *files);
/* The same for one file; absent unless it is a regular file. */
Hash file_stamp(const char *path);
