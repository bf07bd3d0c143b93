#include "lib/ledger/export.h"

#include "tests/fuzz/fuzz.h"

/* The public key that signed the seed. */
#define SEED_KEY "KDx59Y0djnidUASYCa9MdilQEQ/j9PRzsYiepdk4M2s="

static Result verify(Arena *arena, Bytes input, size_t piece, Verified *verified) {
    PublicKey key;
    require(succeeded(public_key_parse(BYTES(SEED_KEY), &key)));
    Verifier *verifier = verifier_new(arena, (PublicKeys){&key, 1}, (Checkpoints){0});
    for (size_t at = 0; at < input.size; at += piece)
        TRY(verifier_feed(verifier, bytes_slice(input, at, piece)));
    return verifier_finish(verifier, verified);
}

static void fuzz(Arena *arena, Bytes input) {
    Verified whole = {0}, pieces = {0};
    bool was_refused = refused(verify(arena, input, input.size, &whole));
    require(was_refused == refused(verify(arena, input, 13, &pieces)));
    require(was_refused || (whole.checkpoints > 0 && hash_equal(whole.last.root, pieces.last.root)));
}
