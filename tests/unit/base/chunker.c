#include "lib/base/chunker.h"

#include "lib/base/map.h"
#include "tests/support/check.h"

#include <string.h>

static char *noise(Random *random, size_t size) {
    char *data = NEW_ARRAY(test_arena(), char, size);
    for (size_t i = 0; i < size; i++)
        data[i] = (char)random_next(random);
    return data;
}

/* How many chunks were not known before. */
static size_t learn(Map *known, Bytes content) {
    size_t fresh = 0;
    while (content.size > 0) {
        size_t size = chunk_cut(content);
        cr_assert(size <= CHUNK_MAX && (size > CHUNK_MIN || size == content.size));
        cr_assert_eq(chunk_cut(bytes_slice(content, 0, CHUNK_MAX)), size);
        fresh += !map_put(known, bytes_slice(content, 0, size), known);
        content = bytes_slice(content, size, SIZE_MAX);
    }
    return fresh;
}

Test(chunker, an_insertion_anywhere_changes_only_the_chunks_near_it) {
    Random random = {5};
    size_t size = 8 * MIB;
    char *original = noise(&random, size), *edited = NEW_ARRAY(test_arena(), char, size + 100);
    Map *known = map_new_in(test_arena());
    size_t chunks = learn(known, (Bytes){original, size});
    cr_assert(chunks >= 22 && chunks <= 36, "%zu", chunks);
    for (int round = 0; round < 10; round++) {
        size_t at = random_below(&random, size), added = 1 + random_below(&random, 100);
        memcpy(edited, original, at);
        memcpy(edited + at, noise(&random, added), added);
        memcpy(edited + at + added, original + at, size - at);
        size_t fresh = learn(known, (Bytes){edited, size + added});
        cr_assert(fresh >= 1 && fresh <= 4, "%zu new chunks after an insertion at %zu", fresh, at);
    }
}

Test(chunker, content_with_no_cuts_and_short_content_end_at_the_bounds) {
    const char *zeroes = NEW_ARRAY(test_arena(), char, 3 * CHUNK_MAX);
    cr_assert_eq(chunk_cut((Bytes){zeroes, 3 * CHUNK_MAX}), CHUNK_MAX);
    cr_assert_eq(chunk_cut((Bytes){zeroes, CHUNK_MIN}), CHUNK_MIN);
    cr_assert_eq(chunk_cut((Bytes){zeroes, 1}), 1);
    cr_assert_eq(chunk_cut((Bytes){0}), 0);
}
