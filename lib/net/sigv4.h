/* AWS Signature Version 4, for tools that call AWS and for the object store. Pure: time is a parameter. */
#pragma once

#include "lib/net/http.h"
#include "lib/wire/hash.h"
#include "lib/wire/url.h"

typedef struct {
    const char *key_id;
    const char *key;
    const char *session_token; /* may be NULL */
    const char *region;
    const char *service;
} Sigv4Signer;

typedef struct {
    const char *method;
    Url url;
    HttpHeaders headers; /* of these, Content-Type and X-Amz-* are signed */
    Hash body_hash;
} Sigv4Request;

/* The headers to add to the request. */
HttpHeaders sigv4_headers(Arena *arena, const Sigv4Signer *signer, const Sigv4Request *request, int64_t now);
