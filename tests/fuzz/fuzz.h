/* A fuzz target is NAME.c here, defining fuzz(), with first inputs in seeds/NAME/; scripts/fuzz runs them.
 * Besides not crashing, each holds whatever its decoder accepts to the promises of that decoder. */
#pragma once

#include "lib/base/text.h"
#include "lib/wire/keys.h"

#include <stdio.h>
#include <stdlib.h>

static void fuzz(Arena *arena, Bytes input);

#define require(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: broken: %s\n", __FILE__, __LINE__, #condition); \
            abort(); \
        } \
    } while (0)

/* A refusal must have a reason and a message that can be shown. */
static inline bool refused(Result result) {
    require(succeeded(result) || (result.reason > REASON_OK && result.reason != REASON_INTERNAL &&
                                  result.message[0] && utf8_valid(bytes_of(result.message))));
    return failed(result);
}

/* For reaching what is read only once its signature holds. */
static inline const SigningKey *own_key(void) {
    static SigningKey key;
    static Arena *lasting;
    if (!lasting)
        key = signing_key_generate(lasting = arena_new());
    return &key;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_ARENA Arena *arena = arena_new();
    fuzz(arena, (Bytes){(const char *)data, size});
    return 0;
}
