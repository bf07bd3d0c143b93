/* Importing and listing images. The gateway only stores an image's bytes; a supervisor checks and unpacks
 * them. */
#include "gateway/dispatch/dispatch.h"

#include "gateway/ops/access.h"
#include "lib/store/events.h"
#include "lib/store/images.h"

typedef struct {
    const char *name;
} ImportQuery;

static const Field import_fields[] = {
    {TEXT_FIELD("name", ImportQuery, name), .min = 1, .max = 200, .help = "What people call it."},
    {0},
};
static const Shape import_shape = {sizeof(ImportQuery), import_fields};

static Json *image_json(Arena *arena, const char *org, const Image *image) {
    Json *shown = json_new_object(arena);
    json_set_hash(shown, "digest", image->blob.hash);
    json_set_text(shown, "org", org);
    json_set_text(shown, "name", image->name);
    json_set_int(shown, "size", image->blob.size);
    json_set_time(shown, "importedAt", image->imported_at);
    json_set_text(shown, "importedBy", image->imported_by);
    return shown;
}

static Result digest_parameter(const Request *request, Hash *digest) {
    if (!hash_parse(request_parameter(request, "digest"), digest) || !hash_present(*digest))
        return fail(REASON_INVALID_REQUEST, "An image's digest is sha256: and 64 lower-case hex digits.");
    return ok();
}

static void record(Request *request, Tx *tx, const char *type, Hash digest) {
    Json *details = json_new_object(request->arena);
    json_set_hash(details, "image", digest);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
}

static Result store_body(Request *request, Hash digest, Blob *blob) {
    int64_t limit = dispatch_of(request->gateway)->image_max_bytes;
    if (request->http->content_length > limit)
        return fail(REASON_TOO_LARGE, "An image may have %lld bytes at most (--image-max).",
                    (long long)limit);
    if (request->http->content_length == 0)
        return fail(REASON_INVALID_REQUEST, "The body must be the image's tar.");
    return request_store_body(request, limit, digest, blob);
}

static Result import(Request *request) {
    Hash digest;
    Image image = {.name = ((const ImportQuery *)request->query)->name, .imported_by = request->caller.name};
    TRY(digest_parameter(request, &digest));
    TRY(store_body(request, digest, &image.blob));
    AUTO_TX Tx *tx = request_tx(request);
    Rows created;
    images_add(tx, &image, &created);
    record(request, tx, "admin.image.imported", digest);
    TRY(tx_commit(tx));
    return reply_json(request, row_bool(rows_at(&created, 0), 0) ? 201 : 200,
                      image_json(request->arena, request->org, &image));
}

static Result list(Request *request) {
    Json *reply = json_new_object(request->arena), *shown = json_set_array(reply, "images");
    const char *const orgs[] = {request->org, SYSTEM_ORG};
    for (size_t at = text_equal(request->org, SYSTEM_ORG); at < COUNT(orgs); at++) {
        Images images;
        TRY(images_list(request->db, request->arena, orgs[at], (Hash){0}, &images));
        for (size_t i = 0; i < images.count; i++)
            json_append(shown, image_json(request->arena, orgs[at], &images.items[i]));
    }
    return reply_json(request, 200, reply);
}

static Result remove_image(Request *request) {
    Hash digest;
    TRY(digest_parameter(request, &digest));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(images_remove(tx, digest));
    record(request, tx, "admin.image.removed", digest);
    TRY(tx_commit(tx));
    ignore(roster_refresh(dispatch_of(request->gateway)));
    return ok();
}

const Route images_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/images", ALLOW_OPS | ALLOW_AUDITOR, list,
     .summary = "List the org's images, and those that every org may use."},
    {PEOPLE_LISTENER, "PUT", "/v1/images/{digest}", ALLOW_ADMIN, import,
     "Import an image: the body is a tar with this SHA-256.", .query = &import_shape},
    {PEOPLE_LISTENER, "DELETE", "/v1/images/{digest}", ALLOW_ADMIN, remove_image,
     .summary = "Stop serving an image to workers."},
    {0},
};
