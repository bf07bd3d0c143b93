/* A grant's payload and envelope, and what travels with it: the parcel and the workspace delta. */
#include "lib/wire/grant.h"

#include "lib/wire/parcel.h"
#include "lib/wire/workspace.h"
#include "tests/fuzz/fuzz.h"

static Result nothing_more(void *source, Bytes *piece) {
    (void)source;
    *piece = (Bytes){0};
    return ok();
}

static void fuzz(Arena *arena, Bytes input) {
    Parcel parcel;
    if (!refused(parcel_read(&(ParcelReader){nothing_more, .rest = input}, arena, MIB, &parcel))) {
        Bytes written = parcel_bytes(arena, &parcel);
        require(bytes_equal(written, bytes_slice(input, 0, written.size)));
    }
    WorkspaceDelta delta;
    if (!refused(workspace_delta_read(arena, input, &delta)))
        require(bytes_equal(workspace_delta_write(arena, delta), input));

    Grant grant, again;
    PublicKeys trusted = {(PublicKey[]){own_key()->public_key}, 1};
    require(refused(grant_open(arena, input, trusted, &grant)));
    if (refused(grant_peek(arena, input, &grant)) && refused(shape_parse(arena, &grant_shape, input, &grant)))
        return;
    require(succeeded(grant_open(arena, grant_seal(arena, own_key(), &grant), trusted, &again)));
    require(bytes_equal(shape_write(arena, &grant_shape, &again), shape_write(arena, &grant_shape, &grant)));
    require(refused(grant_check(&again, grant.start_id, grant.request_hash, grant.expires_at)));
}
