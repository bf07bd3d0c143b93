#include "lib/wire/seal.h"

#include "tests/support/check.h"

Test(seal, reads_back_from_the_end_of_a_program_and_never_from_a_cut_one) {
    Arena *arena = test_arena();
    SigningKey key = signing_key_generate(arena);
    Seal seal = {"0a1b",
                 "staging",
                 "acme",
                 "books",
                 envelope_sign(arena, &key, "manifest", 1, BYTES("{}")),
                 TEXTS(public_key_text(arena, key.public_key)),
                 true};
    Bytes trailer = seal_trailer(arena, &seal);
    Seal read;
    PublicKeys keys;
    assert_ok(seal_read(arena, bytes_of(format("program%s", trailer.data)), &read));
    assert_ok(seal_keys(arena, &read, &keys));
    assert_ok(envelope_verify(&read.manifest, "manifest", 1, keys));
    cr_assert(read.minimal && text_equal(read.org, "acme"));
    size_t body_size = (size_t)(strrchr(trailer.data, '}') + 1 - trailer.data);
    for (size_t cut = 1; cut <= trailer.size; cut++) {
        Bytes headless = bytes_slice(trailer, cut, SIZE_MAX);
        Result refusal = seal_read(arena, headless, &read);
        bool has_footer = headless.size >= trailer.size - body_size;
        assert_fails(refusal, has_footer ? REASON_INVALID_REQUEST : REASON_NOT_FOUND,
                     has_footer ? "size is wrong" : "no seal");
        assert_fails(seal_read(arena, bytes_slice(trailer, 0, trailer.size - cut), &read), REASON_NOT_FOUND,
                     "no seal");
    }
}
