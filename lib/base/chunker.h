/* Content-defined chunking. A cut depends only on the bytes just before it, so an edit changes the chunks
 * around it and no others. Stored chunks are shared only while the cuts stay where they are. Pure. */
#pragma once

#include "lib/base/text.h"

#define CHUNK_MIN ((size_t)(64 * KIB))
#define CHUNK_MAX ((size_t)MIB) /* the average is a little over 256 KiB */

/* The size of the chunk that starts `bytes`. Give at least CHUNK_MAX bytes, or else all that is left. */
size_t chunk_cut(Bytes bytes);
