#include "lib/ledger/receipt.h"

#include "tests/fuzz/fuzz.h"

/* The public key that signed the seed. */
#define SEED_KEY "KDx59Y0djnidUASYCa9MdilQEQ/j9PRzsYiepdk4M2s="

static void fuzz(Arena *arena, Bytes input) {
    PublicKey key;
    Receipt receipt;
    require(succeeded(public_key_parse(BYTES(SEED_KEY), &key)));
    if (refused(shape_parse(arena, &receipt_shape, input, &receipt)) ||
        refused(receipt_verify(arena, &receipt, (PublicKeys){&key, 1})))
        return;
    /* The key signed no other op, so nothing else can have been proved. */
    require(text_equal(json_get_text(receipt.summary, "opId"), "seed"));
    require(text_equal(json_get_text(receipt.summary, "status"), "ok"));
}
