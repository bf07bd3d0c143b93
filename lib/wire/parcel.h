/* Parcels carry signed and binary content in HTTP bodies exactly as it is: a type and the size of each part
 * (32 bits each, big-endian), then the parts. A body may hold many, or one followed by raw bytes. */
#pragma once

#include "lib/base/buffer.h"

#define PARCEL_PARTS 4
#define PARCEL_MEDIA_TYPE "application/vnd.capgate.parcels"

typedef struct {
    uint32_t type;
    Bytes parts[PARCEL_PARTS]; /* once read, each ends in an uncounted NUL */
} Parcel;

void parcel_write(Buffer *out, const Parcel *parcel);
Bytes parcel_bytes(Arena *arena, const Parcel *parcel);

/* `next` gives the following piece of the body, good until it is called again, and empty at the end. */
typedef struct {
    Result (*next)(void *source, Bytes *piece);
    void *source;
    Bytes rest;
} ParcelReader;

/* These fail with connection_reset if the body ends first. too_large if the parts come to more than `limit`.
 */
MUST_USE Result parcel_read(ParcelReader *reader, Arena *arena, size_t limit, Parcel *parcel);
/* The same in two steps. After the first, the later parts have their sizes and no data. */
MUST_USE Result parcel_read_first(ParcelReader *reader, Arena *arena, size_t limit, Parcel *parcel);
MUST_USE Result parcel_read_rest(ParcelReader *reader, Arena *arena, Parcel *parcel);
MUST_USE Result parcel_read_exactly(ParcelReader *reader, Arena *arena, size_t size, Bytes *bytes);
/* Between 1 and `at_most` raw bytes, good until the next call. */
MUST_USE Result parcel_read_some(ParcelReader *reader, size_t at_most, Bytes *piece);
