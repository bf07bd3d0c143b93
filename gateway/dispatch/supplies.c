/* What a worker may fetch: the blobs and the image of a grant whose attempt is running, and nothing else. */
#include "gateway/auth/admission.h"
#include "gateway/dispatch/attempt.h"
#include "gateway/ops/access.h"
#include "lib/store/workspaces.h"

#define BATCH_BYTES (2 * MIB)
enum { BATCH_BLOBS = 1024 };

static Result stream_blob(Request *request, const char *org, Blob blob) {
    AUTO_ARENA Arena *arena = arena_new();
    BlobReader *reader = NULL;
    TRY(blob_open(request->db, arena, org, blob.hash, &reader));
    if (blob_size(reader) != blob.size)
        return fail(REASON_INVALID_REQUEST, "Blob %s has another size.", hash_text(blob.hash).text);
    return request_stream_blob(request, reader);
}

/* Small blobs are read many to a round trip, since a workspace may have 100,000 of them. */
static Result stream_batch(Request *request, const char *org, const Blob *blobs, size_t count) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_BUFFER Buffer gathered = buffer_new(BUFFER_ROOMY);
    Bytes *contents = NEW_ARRAY(arena, Bytes, count);
    TRY(blobs_get_unchunked(request->db, arena, org, blobs, count, contents));
    for (size_t i = 0; i < count; i++) {
        if (contents[i].data)
            buffer_append(&gathered, contents[i]);
        if (gathered.size && (!contents[i].data || i + 1 == count)) {
            TRY(http_stream_write(request->http, buffer_bytes(&gathered)));
            buffer_clear(&gathered);
        }
        if (!contents[i].data)
            TRY(stream_blob(request, org, blobs[i]));
    }
    return ok();
}

static Result check_granted(Request *request, const Presented *presented, const Blob *blobs, size_t count) {
    const Grant *grant = &presented->grant;
    Hash *hashes = NEW_ARRAY(request->arena, Hash, count);
    size_t of_workspace = 0;
    for (size_t i = 0; i < count; i++)
        if (!hash_present(grant->content_hash) || !hash_equal(blobs[i].hash, grant->content_hash))
            hashes[of_workspace++] = blobs[i].hash;
    if (of_workspace == 0)
        return ok();
    Result held = workspace_holds_blobs(request->db, grant->org, grant->run_id,
                                        permit_terms(presented->permit)->workspace_version,
                                        view_of_grant(grant), hashes, of_workspace);
    if (held.reason == REASON_NOT_FOUND)
        return fail(REASON_FORBIDDEN, "The grant does not cover every blob that was asked for.");
    return held;
}

Result serve_blobs(Request *request) {
    Presented presented;
    TRY(presented_open(request, &presented));
    TRY(parcel_read_rest(&presented.body, request->arena, &presented.parcel));
    TRY(presented_verify(request, &presented));
    Parcel parcel = presented.parcel;
    size_t count = parcel.parts[1].size / BLOB_NEED_SIZE;
    if (parcel.type != PARCEL_BLOBS || parcel.parts[1].size % BLOB_NEED_SIZE ||
        count > WORKSPACE_FILES_MAX + 1)
        return fail(REASON_INVALID_REQUEST, "The body is not a list of blobs.");
    Blob *blobs = NEW_ARRAY(request->arena, Blob, count);
    for (size_t i = 0; i < count; i++) {
        BlobNeed need = blob_need_at(parcel.parts[1], i);
        blobs[i] = (Blob){need.hash, need.size};
    }
    TRY(check_granted(request, &presented, blobs, count));

    TRY(reply_stream(request, -1));
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (int64_t bytes = 0; end < count && end - first < BATCH_BLOBS && bytes < BATCH_BYTES; end++)
            bytes += blobs[end].size < BATCH_BYTES ? blobs[end].size : BATCH_BYTES;
        if (first > 0)
            TRY(request_recheck(request));
        TRY(stream_batch(request, presented.grant.org, blobs + first, end - first));
    }
    http_stream_end(request->http);
    return ok();
}

Result serve_image(Request *request) {
    Presented presented;
    TRY(presented_open(request, &presented));
    TRY(parcel_read_rest(&presented.body, request->arena, &presented.parcel));
    TRY(presented_verify(request, &presented));
    if (!hash_present(presented.grant.image))
        return fail(REASON_FORBIDDEN, "The grant names no image.");
    BlobReader *reader = NULL;
    const char *owner = NULL;
    TRY(image_owner(request->db, request->arena, presented.grant.org, presented.grant.image, &owner));
    TRY(blob_open(request->db, request->arena, owner, presented.grant.image, &reader));
    TRY(reply_stream(request, blob_size(reader)));
    TRY(request_stream_blob(request, reader));
    http_stream_end(request->http);
    return ok();
}
