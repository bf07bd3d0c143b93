/* Content-defined chunking. A cut depends only on the bytes just before it, so an edit changes the chunks
 * around it and no others. Stored chunks are shared only while the cuts stay where they are. Pure. */
#pragma once

#include "lib/base/text.h"

#define CHUNK_MIN ((size_t)(64 * KIB))
#define CHUNK_MAX ((size_t)MIB) /* the average is a little over 256 KiB */

/* The size of the chunk that starts `bytes`. Give at least CHUNK_MAX bytes, or else all that is left. */
size_t chunk_cut(Bytes bytes);

/* A cut needs so many of the hash's top bits to be zero: more before the usual size, and fewer after. */
typedef struct {
    size_t least, usual, most;
    int bits_early, bits_late;
} ChunkSizes;

/* The same, for chunks of other sizes. */
size_t chunk_cut_to(const ChunkSizes *sizes, Bytes bytes);
