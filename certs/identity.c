#include "certs/certificate.h"

#include <string.h>

#define SCHEME "capgate://"

static const char *const role_names[] = {"none", "runner", "worker", "gateway"};

const char *peer_role_name(PeerRole role) {
    return role_names[role];
}

char *peer_identity_uri(Arena *arena, const PeerIdentity *identity) {
    char *named = text_format(arena, SCHEME "%s/%s", peer_role_name(identity->role),
                              percent_encode(arena, bytes_of(identity->id)));
    if (identity->role != PEER_RUNNER)
        return named;
    return text_format(arena, "%s/%s/%s/%s", named, percent_encode(arena, bytes_of(identity->org)),
                       percent_encode(arena, bytes_of(identity->specialist)), hash_hex(identity->build).text);
}

static bool decode_segments(Arena *arena, Bytes path, Texts *segments) {
    if (path.size == 0 || path.data[path.size - 1] == '/')
        return false;
    for (Bytes part, decoded; bytes_split(&path, '/', &part);) {
        if (part.size == 0 || !percent_decode(arena, part, &decoded) || memchr(decoded.data, 0, decoded.size))
            return false;
        PUSH(arena, segments, text_from(arena, decoded));
    }
    return true;
}

static PeerRole role_named(const char *name) {
    for (PeerRole role = PEER_RUNNER; role <= PEER_GATEWAY; role++)
        if (text_equal(name, role_names[role]))
            return role;
    return PEER_NONE;
}

Result peer_identity_parse(Arena *arena, Bytes uri, PeerIdentity *identity) {
    *identity = (PeerIdentity){0};
    Result malformed = fail(REASON_CERTIFICATE_INVALID, "the certificate's capgate:// name is malformed");
    Texts parts = {0};
    if (!bytes_starts_with(uri, SCHEME) ||
        !decode_segments(arena, bytes_slice(uri, strlen(SCHEME), uri.size), &parts) || parts.count < 2)
        return malformed;
    PeerIdentity named = {.role = role_named(parts.items[0]), .id = parts.items[1]};
    if (named.role == PEER_NONE || parts.count != (named.role == PEER_RUNNER ? 5 : 2))
        return malformed;
    if (named.role == PEER_RUNNER) {
        named.org = parts.items[2];
        named.specialist = parts.items[3];
        if (!hex_decode(bytes_of(parts.items[4]), named.build.bytes, HASH_SIZE))
            return malformed;
    }
    *identity = named;
    return ok();
}

char *peer_person_uri(Arena *arena, const char *name) {
    return text_format(arena, PERSON_URI_PREFIX "%s", percent_encode(arena, bytes_of(name)));
}

Result peer_person_parse(Arena *arena, Bytes uri, const char **name) {
    Texts parts = {0};
    if (!decode_segments(arena, bytes_slice(uri, strlen(PERSON_URI_PREFIX), uri.size), &parts) ||
        parts.count != 1)
        return fail(REASON_CERTIFICATE_INVALID, "the certificate's name for its person is malformed");
    *name = parts.items[0];
    return ok();
}
