/* The images that an org has imported. Each is one blob, a tar, named by its hash. */
#pragma once

#include "lib/store/blobs.h"

typedef struct {
    Blob blob;
    const char *name; /* for people; may be NULL */
    int64_t imported_at;
    const char *imported_by;
} Image;
typedef LIST(Image) Images;

/* Importing an image again only renames it. */
void images_add(Tx *tx, const Image *image, Rows *created); /* see WAS_CREATED */
/* Flushes; not_found if the org does not have it. */
MUST_USE Result images_remove(Tx *tx, Hash digest);
/* Newest first; only the one with this digest, unless it is absent. */
MUST_USE Result images_list(Db *db, Arena *arena, const char *org, Hash digest, Images *images);
