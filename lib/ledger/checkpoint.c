#include "lib/ledger/checkpoint.h"

#include <string.h>

#define SIGNATURE_MARK "\xe2\x80\x94 "
#define ALGORITHM_ED25519 1
#define KEY_HINT_SIZE 4
#define SIGNATURES_MAX 64

char *ledger_origin(Arena *arena, const char *org, const char *epoch) {
    return text_format(arena, "capgate/%s%s%s", org, epoch ? "/" : "", epoch ? epoch : "");
}

bool ledger_origin_is_of(const char *origin, const char *org) {
    if (!text_starts_with(origin, "capgate/"))
        return false;
    const char *rest = origin + strlen("capgate/");
    return bytes_is((Bytes){rest, strcspn(rest, "/")}, org);
}

const char *ledger_declared_epoch(Arena *arena, Bytes event) {
    Json *parsed = NULL;
    if (!bytes_contains(event, BYTES("\"type\":\"" EPOCH_EVENT "\"")) ||
        failed(json_parse(arena, event, &parsed)) || !text_equal(json_get_text(parsed, "type"), EPOCH_EVENT))
        return NULL;
    return json_get_text(parsed, "epoch");
}

/* A signature names its key by the first bytes of this. */
static Hash key_hint(const char *name, PublicKey key) {
    Hasher hasher = hasher_new();
    hasher_add(&hasher, bytes_of(name));
    hasher_add(&hasher, (Bytes){(char[]){'\n', ALGORITHM_ED25519}, 2});
    hasher_add(&hasher, (Bytes){(const char *)key.bytes, sizeof key.bytes});
    return hasher_finish(&hasher);
}

char *note_verifier_key(Arena *arena, const char *name, PublicKey key) {
    char typed[1 + sizeof key.bytes] = {ALGORITHM_ED25519};
    memcpy(typed + 1, key.bytes, sizeof key.bytes);
    return text_format(arena, "%s+%.*s+%s", name, 2 * KEY_HINT_SIZE, hash_hex(key_hint(name, key)).text,
                       base64_encode(arena, (Bytes){typed, sizeof typed}));
}

Bytes checkpoint_sign(Arena *arena, const SigningKey *key, const Checkpoint *checkpoint) {
    const char *text = text_format(arena, "%s\n%ld\n%s\n", checkpoint->origin, checkpoint->size,
                                   base64_encode(arena, hash_bytes(&checkpoint->root)));
    Hash hint = key_hint(checkpoint->origin, key->public_key);
    Signature signature = key_sign(key, bytes_of(text));
    char joined[KEY_HINT_SIZE + SIGNATURE_SIZE];
    memcpy(joined, hint.bytes, KEY_HINT_SIZE);
    memcpy(joined + KEY_HINT_SIZE, signature.bytes, SIGNATURE_SIZE);
    return bytes_of(text_format(arena, "%s\n" SIGNATURE_MARK "%s %s\n", text, checkpoint->origin,
                                base64_encode(arena, (Bytes){joined, sizeof joined})));
}

/* The signatures follow the last blank line. */
static bool note_split(Bytes note, Bytes *text, Bytes *signatures) {
    for (size_t end = note.size; end >= 2; end--) {
        if (note.data[end - 2] == '\n' && note.data[end - 1] == '\n') {
            *text = bytes_slice(note, 0, end - 1);
            *signatures = bytes_slice(note, end, note.size);
            return true;
        }
    }
    return false;
}

bool note_signed_by(Arena *arena, Bytes note, const char *name, PublicKeys trusted) {
    Bytes text, signatures, line, joined;
    if (!note_split(note, &text, &signatures))
        return false;
    const char *prefix = text_format(arena, SIGNATURE_MARK "%s ", name);
    for (int seen = 0; seen < SIGNATURES_MAX && bytes_split(&signatures, '\n', &line); seen++) {
        if (!bytes_starts_with(line, prefix) ||
            !base64_decode(arena, bytes_slice(line, strlen(prefix), line.size), &joined) ||
            joined.size != KEY_HINT_SIZE + SIGNATURE_SIZE)
            continue;
        for (size_t i = 0; i < trusted.count; i++) {
            Hash hint = key_hint(name, trusted.items[i]);
            if (memcmp(hint.bytes, joined.data, KEY_HINT_SIZE) == 0 &&
                key_verify(trusted.items[i], text, bytes_slice(joined, KEY_HINT_SIZE, SIGNATURE_SIZE)))
                return true;
        }
    }
    return false;
}

Result checkpoint_parse(Arena *arena, Bytes note, Checkpoint *checkpoint) {
    Bytes text, signatures, origin, size, root;
    if (!note.size || memchr(note.data, 0, note.size) || !note_split(note, &text, &signatures) ||
        !bytes_split(&text, '\n', &origin) || !bytes_split(&text, '\n', &size) ||
        !bytes_split(&text, '\n', &root))
        return fail(REASON_LEDGER_INVALID,
                    "a checkpoint has an origin, a size, a root, a blank line and a signature");
    checkpoint->origin = text_from(arena, origin);
    if (!text_to_int(text_from(arena, size), &checkpoint->size) || checkpoint->size < 0 ||
        !bytes_is(size, text_format(arena, "%ld", checkpoint->size)))
        return fail(REASON_LEDGER_INVALID, "a checkpoint's second line is its size, in decimal");
    if (!hash_from_base64(arena, root, &checkpoint->root))
        return fail(REASON_LEDGER_INVALID, "a checkpoint's third line is its root hash, in base64");
    return ok();
}

Result checkpoint_open(Arena *arena, Bytes note, PublicKeys trusted, Checkpoint *checkpoint) {
    TRY(checkpoint_parse(arena, note, checkpoint));
    if (!note_signed_by(arena, note, checkpoint->origin, trusted))
        return fail(REASON_SIGNATURE_INVALID, "no trusted ledger key signed the checkpoint of %ld events",
                    checkpoint->size);
    return ok();
}
