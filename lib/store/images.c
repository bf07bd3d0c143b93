#include "lib/store/images.h"

#include "lib/store/columns.h"

const Column image_columns[] = {
    {NAMED_COLUMN("digest", Image, blob.hash)},
    {NAMED_COLUMN("size", Image, blob.size)},
    {COLUMN(Image, name)},
    {COLUMN(Image, imported_at)},
    {COLUMN(Image, imported_by)},
    {0},
};

STATEMENT(add_image,
          "INSERT INTO images (digest, size, name, imported_by) VALUES ($1, $2, $3, $4) "
          "ON CONFLICT (org, digest) DO UPDATE SET name = coalesce(excluded.name, images.name)" WAS_CREATED);
STATEMENT(remove_image, "DELETE FROM images WHERE org = current_org() AND digest = $1");
ROW_STATEMENT(list_images, image_columns,
              "SELECT {columns} FROM images "
              "WHERE org = current_org() AND ($1::bytea IS NULL OR digest = $1) "
              "ORDER BY imported_at DESC");

void images_add(Tx *tx, const Image *image, Rows *created) {
    tx_queue(tx, &add_image, PARAMS(image->blob.hash, image->blob.size, image->name, image->imported_by),
             created);
}

Result images_remove(Tx *tx, Hash digest) {
    Rows rows;
    TRY(tx_query(tx, &remove_image, PARAMS(digest), &rows));
    if (rows.affected == 0)
        return fail(REASON_NOT_FOUND, "Org %s has no image %s.", tx_org(tx), hash_text(digest).text);
    return ok();
}

Result images_list(Db *db, Arena *arena, const char *org, Hash digest, Images *images) {
    return db_read(db, arena, org, &list_images, PARAMS(digest), INTO_LIST(images));
}
