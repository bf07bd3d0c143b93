#include "lib/ledger/export.h"
#include "tests/support/check.h"

#include <string.h>

Test(checkpoint, agrees_with_the_signed_note_example) {
    const char *verifier = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k";
    const char *signature =
        "\n\xe2\x80\x94 example.com/foo "
        "Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n";
    Bytes typed;
    PublicKey key;
    cr_assert(base64_decode(test_arena(), bytes_of(strrchr(verifier, '+') + 1), &typed));
    memcpy(key.bytes, typed.data + 1, sizeof key.bytes);
    cr_assert_str_eq(note_verifier_key(test_arena(), "example.com/foo", key), verifier);
    PublicKeys keys = {&key, 1};
    Bytes good = bytes_of(format("This is an example message.\n%s", signature));
    Bytes altered = bytes_of(format("This is an example massage.\n%s", signature));
    cr_assert(note_signed_by(test_arena(), good, "example.com/foo", keys));
    cr_assert_not(note_signed_by(test_arena(), altered, "example.com/foo", keys));
}

Test(checkpoint, opens_only_under_its_key_and_skips_other_signatures) {
    SigningKey key = signing_key_generate(test_arena()), other = signing_key_generate(test_arena());
    Bytes note = checkpoint_sign(test_arena(), &key, &(Checkpoint){"capgate/acme", 7, hash_of(BYTES("x"))});
    Bytes cosigned = bytes_of(format("%s\xe2\x80\x94 witness.example AAAAAAAA\n", note.data));
    Checkpoint opened;
    assert_ok(checkpoint_open(test_arena(), cosigned, (PublicKeys){&key.public_key, 1}, &opened));
    cr_assert(opened.size == 7 && hash_equal(opened.root, hash_of(BYTES("x"))));
    assert_fails(checkpoint_open(test_arena(), note, (PublicKeys){&other.public_key, 1}, &opened),
                 REASON_SIGNATURE_INVALID, "7 events");
    assert_fails(checkpoint_parse(test_arena(), BYTES("o\n07\nx\n\ns\n"), &opened), REASON_LEDGER_INVALID,
                 "size");
    assert_fails(checkpoint_parse(test_arena(), BYTES("o\n7\nx\n\ns\n"), &opened), REASON_LEDGER_INVALID,
                 "root");
    assert_fails(checkpoint_parse(test_arena(), BYTES(""), &opened), REASON_LEDGER_INVALID, "origin");
}

enum { EVENTS = 12, EVERY = 4 };

typedef struct {
    SigningKey key;
    Texts lines; /* the header, then four events and a checkpoint, three times */
    Checkpoint at[EVENTS + 1];
} Sample;

/* Events differ from another sample's from position `fork` on, and declare an epoch at `restore`. */
static Sample sample(SigningKey key, int fork, int restore) {
    Arena *arena = test_arena();
    Sample made = {key};
    AUTO_BUFFER Buffer out = buffer_new(MIB);
    export_write_header(&out, "acme", EVENTS);
    PUSH(arena, &made.lines, buffer_take(&out, arena).data);
    Frontier tree = {0};
    for (int position = 1; position <= EVENTS; position++) {
        const char *event = position == restore ? quoted("{'epoch':'epoch_2','type':'" EPOCH_EVENT "'}")
                                                : quoted("{'n':%d,'type':'x'}", fork && position >= fork);
        export_write_event(&out, position, bytes_of(event));
        frontier_push(&tree, merkle_leaf((Bytes){out.data, out.size - 1}), NULL);
        PUSH(arena, &made.lines, buffer_take(&out, arena).data);
        const char *origin = ledger_origin(arena, "acme", restore && position >= restore ? "epoch_2" : NULL);
        made.at[position] = (Checkpoint){origin, position, frontier_root(&tree)};
        if (position % EVERY)
            continue;
        export_write_checkpoint(&out, checkpoint_sign(arena, &key, &made.at[position]));
        PUSH(arena, &made.lines, buffer_take(&out, arena).data);
    }
    return made;
}

static Result verify_text(PublicKey key, Bytes text, Checkpoint *kept) {
    AUTO_ARENA Arena *arena = arena_new();
    Verifier *verifier = verifier_new(arena, (PublicKeys){&key, 1}, (Checkpoints){kept, kept ? 1 : 0});
    for (size_t at = 0; at < text.size; at += 7)
        TRY(verifier_feed(verifier, bytes_slice(text, at, 7)));
    Verified verified;
    TRY(verifier_finish(verifier, &verified));
    cr_assert_eq(verified.last.size, EVENTS);
    return ok();
}

static Result verify(const Sample *ledger, Checkpoint *kept) {
    return verify_text(ledger->key.public_key, bytes_of(texts_join(test_arena(), ledger->lines, "")), kept);
}

Test(export, names_the_place_of_each_change) {
    SigningKey key = signing_key_generate(test_arena());
    Sample ledger = sample(key, 0, 0);
    assert_ok(verify(&ledger, NULL));
    ledger.lines.items[7] = sample(key, 1, 0).lines.items[7];
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "positions 5 to 8 are not");
    ledger.lines.items[7] = "";
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "position 6 is missing");
    ledger.lines.items[7] = ledger.lines.items[6];
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "position 5 is repeated");

    ledger = sample(key, 0, 0);
    ledger.lines.count--;
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "from position 9 on");
    ledger.lines.count -= EVERY;
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "positions 9 to 12 are missing");
    ledger.lines.count = 0;
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "empty");

    ledger = sample(signing_key_generate(test_arena()), 0, 0);
    ledger.key = key;
    assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "no trusted key");
}

Test(export, is_held_to_a_kept_checkpoint_across_rewrites_and_restores) {
    SigningKey key = signing_key_generate(test_arena());
    Sample original = sample(key, 0, 0), rewritten = sample(key, 6, 0), restored = sample(key, 6, 6);
    assert_ok(verify(&rewritten, NULL));
    assert_ok(verify(&rewritten, &original.at[5]));
    assert_fails(verify(&rewritten, &original.at[7]), REASON_LEDGER_INVALID, "history was rewritten");
    assert_ok(verify(&restored, &original.at[5]));
    assert_fails(verify(&restored, &original.at[7]), REASON_LEDGER_INVALID, "restore declared at position 6");
    assert_fails(verify(&original, &(Checkpoint){"capgate/acme", 13}), REASON_LEDGER_INVALID,
                 "ends at position 12");
    assert_fails(verify(&original, &(Checkpoint){"capgate/acme2", 1}), REASON_LEDGER_INVALID,
                 "ledger of acme");
}

Test(export, survives_an_editors_line_ends_but_no_changed_byte_of_an_event) {
    Sample ledger = sample(signing_key_generate(test_arena()), 0, 0);
    AUTO_BUFFER Buffer saved = buffer_new(MIB);
    buffer_append_text(&saved, "\xef\xbb\xbf");
    for (size_t i = 0; i < ledger.lines.count; i++)
        buffer_printf(&saved, "%.*s\r\n", (int)strlen(ledger.lines.items[i]) - 1, ledger.lines.items[i]);
    assert_ok(verify_text(ledger.key.public_key, (Bytes){saved.data, saved.size - 2}, NULL));

    const char *event = ledger.lines.items[12];
    for (size_t at = 0; event[at]; at++) {
        char *changed = text_copy(test_arena(), event);
        changed[at] ^= 1;
        ledger.lines.items[12] = changed;
        assert_fails(verify(&ledger, NULL), REASON_LEDGER_INVALID, "position");
    }
}
