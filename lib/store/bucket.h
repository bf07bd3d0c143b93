/* Chunks in an S3-compatible bucket. Each object is listed with its hash before it is sent: so the bucket
 * holds nothing that the database does not know of, and cannot change a byte unnoticed. */
#pragma once

#include "lib/net/s3.h"
#include "lib/store/db.h"

#define BUCKET_OBJECT_MAX ((size_t)(4 * MIB))

/* Sends this pool's large blobs to the bucket from now on, having checked that it is the deployment's own and
 * can be written. With NULL, checks that the deployment has nothing in one. */
MUST_USE Result bucket_attach(Db *db, S3 *bucket);
/* Deletes, in every org, the objects that hold no chunk any more. */
MUST_USE Result bucket_sweep(Db *db, int64_t *removed);

/* It is named after the upload and the place that brought it, so no name is ever used twice. */
typedef struct {
    const char *upload;
    int64_t number;
    Hash hash;
    Bytes content;
} BucketObject;
typedef LIST(BucketObject) BucketObjects;

/* For chunks.c. The objects travel at the same time. */
MUST_USE Result bucket_put(Db *db, const char *org, BucketObjects objects);
MUST_USE Result bucket_get(Db *db, Arena *arena, const char *org, BucketObjects objects); /* sets contents */
