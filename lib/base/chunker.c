/* A gear hash with normalised chunking, as the FastCDC paper describes. */
#include "lib/base/chunker.h"

#include <pthread.h>
#include <sys/param.h>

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
    static const ChunkSizes sizes = {
        .least = CHUNK_MIN, .usual = 256 * KIB, .most = CHUNK_MAX, .bits_early = 20, .bits_late = 16};
    return chunk_cut_to(&sizes, bytes);
}

size_t chunk_cut_to(const ChunkSizes *sizes, Bytes bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, gear_fill);
    const uint8_t *data = (const uint8_t *)bytes.data;
    size_t end = MIN(bytes.size, sizes->most), usual = MIN(end, sizes->usual), at = sizes->least;
    uint64_t hash = 0;
    while (at < usual) {
        hash = (hash << 1) + gear[data[at++]];
        if (hash >> (64 - sizes->bits_early) == 0)
            return at;
    }
    while (at < end) {
        hash = (hash << 1) + gear[data[at++]];
        if (hash >> (64 - sizes->bits_late) == 0)
            return at;
    }
    return end;
}
