/* A gear hash with normalised chunking, as the FastCDC paper describes. */
#include "lib/base/chunker.h"

#include <pthread.h>
#include <sys/param.h>

#define CHUNK_USUAL ((size_t)(256 * KIB))
/* A cut needs this many of the hash's top bits to be zero: more before the usual size, and fewer after. */
enum { BITS_EARLY = 20, BITS_LATE = 16 };

static uint64_t gear[256];

/* SplitMix64, from zero. */
static void gear_fill(void) {
    for (size_t i = 0; i < COUNT(gear); i++) {
        uint64_t mixed = (i + 1) * 0x9e3779b97f4a7c15;
        mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
        mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
        gear[i] = mixed ^ mixed >> 31;
    }
}

size_t chunk_cut(Bytes bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, gear_fill);
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t end = MIN(bytes.size, CHUNK_MAX), usual = MIN(end, CHUNK_USUAL), at = CHUNK_MIN;
    uint64_t hash = 0;
    while (at < usual) {
        hash = (hash << 1) + gear[data[at++]];
        if (hash >> (64 - BITS_EARLY) == 0)
            return at;
    }
    while (at < end) {
        hash = (hash << 1) + gear[data[at++]];
        if (hash >> (64 - BITS_LATE) == 0)
            return at;
    }
    return end;
}
