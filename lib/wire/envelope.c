#include "lib/wire/envelope.h"

static const Field fields[] = {
    {TEXT_FIELD("kind", Envelope, kind), .required = true, .max = 64, .help = "What the payload is."},
    {INT_FIELD("version", Envelope, version), .required = true,
     .help = "The version of the payload's format."},
    {TEXT_FIELD("keyId", Envelope, key_id), .required = true, .max = 64, .help = "Which key signed it."},
    {BASE64_FIELD("payload", Envelope, payload), .required = true, .help = "The signed bytes."},
    {BASE64_FIELD("signature", Envelope, signature), .required = true,
     .help = "Ed25519 over capgate/KIND/VERSION, a newline and the payload."},
    {0},
};
const Shape envelope_shape = {sizeof(Envelope), fields, .name = "Envelope"};

static Buffer signed_bytes(const char *kind, int64_t version, Bytes payload) {
    Buffer message = buffer_new(SIZE_MAX);
    buffer_printf(&message, "capgate/%s/%lld\n", kind, (long long)version);
    buffer_append(&message, payload);
    return message;
}

Envelope envelope_sign(Arena *arena, const SigningKey *key, const char *kind, int64_t version,
                       Bytes payload) {
    AUTO_BUFFER Buffer message = signed_bytes(kind, version, payload);
    Signature signature = key_sign(key, buffer_bytes(&message));
    return (Envelope){kind, version, text_copy(arena, key_id(key->public_key).text), payload,
                      bytes_copy(arena, (Bytes){(const char *)signature.bytes, SIGNATURE_SIZE})};
}

Result envelope_verify(const Envelope *envelope, const char *kind, int64_t version, PublicKeys trusted) {
    if (!text_equal(envelope->kind, kind) || envelope->version != version)
        return fail(REASON_SIGNATURE_INVALID, "this is not a signed %s of version %lld", kind,
                    (long long)version);
    for (size_t i = 0; i < trusted.count; i++) {
        if (!text_equal(key_id(trusted.items[i]).text, envelope->key_id))
            continue;
        AUTO_BUFFER Buffer message = signed_bytes(kind, version, envelope->payload);
        if (key_verify(trusted.items[i], buffer_bytes(&message), envelope->signature))
            return ok();
        return fail(REASON_SIGNATURE_INVALID, "the %s does not match its signature", kind);
    }
    return fail(REASON_SIGNATURE_INVALID, "the %s is signed by key %s, which is not trusted", kind,
                envelope->key_id ? envelope->key_id : "(none)");
}

Bytes envelope_seal(Arena *arena, const SigningKey *key, const char *kind, int64_t version,
                    const Shape *shape, const void *value) {
    AUTO_ARENA Arena *scratch = arena_new();
    Envelope envelope = envelope_sign(scratch, key, kind, version, shape_write(scratch, shape, value));
    return shape_write(arena, &envelope_shape, &envelope);
}

Result envelope_open(Arena *arena, Bytes text, const char *kind, int64_t version, PublicKeys trusted,
                     const Shape *shape, void *value) {
    Envelope envelope;
    Result parsed = shape_parse(arena, &envelope_shape, text, &envelope);
    if (failed(parsed))
        return fail(REASON_SIGNATURE_INVALID, "this is not a signed %s: %s", kind, parsed.message);
    TRY(envelope_verify(&envelope, kind, version, trusted));
    return shape_parse(arena, shape, envelope.payload, value);
}
