/* Importing and listing images. The gateway only stores an image's bytes; a supervisor checks and unpacks
 * them. */
#include "gateway/dispatch/dispatch.h"

#include "gateway/ops/access.h"
#include "lib/store/events.h"
#include "lib/store/images.h"

typedef struct {
    const char *name;
} ImportQuery;

static const Shape import_shape = SHAPE(ImportQuery, {TEXT_FIELD("name", ImportQuery, name), .min = 1,
                                                      .max = 200, .help = "What people call it."});

typedef struct {
    Image image;
    const char *org;
} OrgImage;

static const Shape image_shape =
    REPLY("Image", OrgImage, ALWAYS(HASH, "digest", Image, blob.hash), ALWAYS(TEXT, "org", OrgImage, org),
          IF_SET(TEXT, "name", Image, name), ALWAYS(INT, "size", Image, blob.size),
          IF_SET(TIME, "importedAt", Image, imported_at), ALWAYS(TEXT, "importedBy", Image, imported_by));

static Result digest_parameter(const Request *request, Hash *digest) {
    if (!hash_parse(request_parameter(request, "digest"), digest) || !hash_present(*digest))
        return fail(REASON_INVALID_REQUEST, "An image's digest is sha256: and 64 lower-case hex digits.");
    return ok();
}

static void record_image(Request *request, Tx *tx, const char *type, Hash digest) {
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

static Result import_image(Request *request) {
    Hash digest;
    Image image = {.name = ((const ImportQuery *)request->query)->name, .imported_by = request->caller.name};
    TRY(digest_parameter(request, &digest));
    TRY(store_body(request, digest, &image.blob));
    AUTO_TX Tx *tx = request_tx(request);
    Rows created;
    images_add(tx, &image, &created);
    record_image(request, tx, "admin.image.imported", digest);
    TRY(tx_commit(tx));
    return reply_shape(request, row_bool(rows_at(&created, 0), 0) ? 201 : 200, &image_shape,
                       &(OrgImage){image, request->org});
}

static Result list_images(Request *request) {
    Json *shown = json_new_array(request->arena);
    const char *const orgs[] = {request->org, SYSTEM_ORG};
    for (size_t at = text_equal(request->org, SYSTEM_ORG); at < COUNT(orgs); at++) {
        Images images;
        TRY(images_list(request->db, request->arena, orgs[at], (Hash){0}, &images));
        for (size_t i = 0; i < images.count; i++)
            json_append(shown,
                        shape_encode(request->arena, &image_shape, &(OrgImage){images.items[i], orgs[at]}));
    }
    return reply_rows(request, 200, shown);
}

static Result remove_image(Request *request) {
    Hash digest;
    TRY(digest_parameter(request, &digest));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(images_remove(tx, digest));
    record_image(request, tx, "admin.image.removed", digest);
    TRY(tx_commit(tx));
    ignore(dispatch_refresh(dispatch_of(request->gateway)));
    return ok();
}

const Route images_routes[] = {
    {ON_PEOPLE("GET", "/v1/images"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .handler = list_images,
     .reply = LIST_OF("images", &image_shape),
     .summary = "List the org's images, and those that every org may use."},
    {ON_PEOPLE("PUT", "/v1/images/{digest}"), .allowed = ALLOW_ADMIN, .query = &import_shape,
     .handler = import_image, .upload = "application/x-tar", .other_status = 201, .reply = &image_shape,
     .summary = "Import an image: the body is a tar with this SHA-256."},
    {ON_PEOPLE("DELETE", "/v1/images/{digest}"), .allowed = ALLOW_ADMIN, .handler = remove_image,
     .summary = "Stop serving an image to workers."},
    {0},
};
