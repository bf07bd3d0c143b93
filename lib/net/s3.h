/* Objects in an S3-compatible bucket: put, get and delete, signed with Signature Version 4.
 * Each call is safe to repeat, and is repeated a few times before it fails as unavailable. They yield. */
#pragma once

#include "lib/net/client.h"
#include "lib/wire/hash.h"

typedef struct S3 S3;

typedef struct {
    const char *url; /* of the bucket, by path or by host, and then any prefix for the keys */
    const char *region;
    /* JSON with AccessKeyId, SecretAccessKey and perhaps SessionToken. It is read again as it is renewed. */
    const char *credentials_file;
    Bytes authorities; /* absent for the system's */
} S3Options;

/* Does no network I/O. Lives as long as the arena, but s3_close() must come before the loop ends. */
MUST_USE Result s3_open(Loop *loop, Arena *arena, const S3Options *options, S3 **s3);
void s3_close(S3 *s3); /* NULL is fine */

/* Keys are of letters, digits and / _ . - */
MUST_USE Result s3_put(S3 *s3, const char *key, Bytes content, Hash hash);
MUST_USE Result s3_get(S3 *s3, Arena *arena, const char *key, size_t limit, Bytes *content); /* not_found */
MUST_USE Result s3_delete(S3 *s3, const char *key); /* succeeds if it is not there */

typedef struct {
    int64_t requests, failures;
} S3Usage;
S3Usage s3_usage(const S3 *s3);
