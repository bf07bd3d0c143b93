#include "lib/wire/seal.h"

#include <string.h>

/* A build is the program, the seal's JSON, the JSON's size in decimal, and this mark. */
#define MARK "\ncapgate-seal-1\n"
enum { SIZE_DIGITS = 10, SHORT_HASH_DIGITS = 8 };

static const Shape seal_shape =
    SHAPE(Seal, {TEXT_FIELD("buildId", Seal, build_id), .required = true},
          {TEXT_FIELD("environment", Seal, environment), .required = true},
          {TEXT_FIELD("org", Seal, org), .required = true},
          {TEXT_FIELD("specialist", Seal, specialist), .required = true},
          {OBJECT_FIELD("manifest", Seal, manifest, &envelope_shape), .required = true},
          {TEXTS_FIELD("trustedKeys", Seal, trusted_keys), .required = true, .min = 1},
          {BOOL_FIELD("minimal", Seal, minimal), .always = true});

Bytes seal_trailer(Arena *arena, const Seal *seal) {
    Bytes text = shape_write(arena, &seal_shape, seal);
    return bytes_of(text_format(arena, "%.*s%0*zu" MARK, BYTES_FORMAT(text), SIZE_DIGITS, text.size));
}

Result seal_read(Arena *arena, Bytes program, Seal *seal) {
    size_t footer_size = SIZE_DIGITS + strlen(MARK);
    if (program.size < footer_size ||
        !bytes_is(bytes_slice(program, program.size - strlen(MARK), SIZE_MAX), MARK))
        return fail(REASON_NOT_FOUND, "this program has no seal; make a runner with `capgate runner build`");
    size_t end = program.size - footer_size;
    size_t size = 0;
    for (size_t i = end; i < end + SIZE_DIGITS && size <= end; i++)
        size = program.data[i] >= '0' && program.data[i] <= '9' ? size * 10 + (size_t)(program.data[i] - '0')
                                                                : SIZE_MAX;
    if (size > end || size > JSON_BODY_MAX)
        return fail(REASON_INVALID_REQUEST, "the seal is damaged: its size is wrong");
    return in_context(shape_parse(arena, &seal_shape, bytes_slice(program, end - size, size), seal),
                      "the seal is damaged");
}

Result seal_keys(Arena *arena, const Seal *seal, PublicKeys *keys) {
    *keys = (PublicKeys){0};
    for (size_t i = 0; i < seal->trusted_keys.count; i++) {
        PublicKey key;
        TRY(in_context(public_key_parse(bytes_of(seal->trusted_keys.items[i]), &key), "the seal's key %zu",
                       i));
        PUSH(arena, keys, key);
    }
    return ok();
}

char *seal_build_name(Arena *arena, const Seal *seal, Hash policy_hash, Hash manifest_hash) {
    return text_format(arena, "capgate-runner-%s-%.*s-%.*s-%s", seal->environment, SHORT_HASH_DIGITS,
                       hash_hex(policy_hash).text, SHORT_HASH_DIGITS, hash_hex(manifest_hash).text,
                       seal->build_id);
}
