#include "lib/store/bucket.h"

#include "lib/store/columns.h"
#include "lib/store/pool.h"

enum { DELETES_AT_ONCE = 16 };

STATEMENT(list_object,
          "WITH live AS (UPDATE blob_uploads SET active_at = now_ms() WHERE id = $1 RETURNING id)"
          " INSERT INTO blob_objects (upload, number, hash) SELECT id, $2, $3 FROM live");
STATEMENT(find_orgs, "SELECT orgs_with_dropped_objects()");
const Column object_columns[] = {{COLUMN(BucketObject, upload)}, {COLUMN(BucketObject, number)}, {0}};
ROW_STATEMENT(find_dropped, object_columns, "SELECT upload, number FROM blob_objects WHERE dropped LIMIT $1");
STATEMENT(forget_object, "DELETE FROM blob_objects WHERE upload = $1 AND number = $2");
STATEMENT(read_mark, "SELECT (SELECT mark FROM blob_bucket), any_blob_objects()");
STATEMENT(set_mark, "INSERT INTO blob_bucket (mark) VALUES ($1) ON CONFLICT DO NOTHING");

static const char *key_of(Arena *arena, const char *org, const char *upload, int64_t number) {
    return text_format(arena, "blobs/%s/%s-%ld", org, upload, number);
}

/* One request to the store, on a task of its own. */
typedef struct {
    S3 *bucket;
    Arena *arena;
    const char *key;
    BucketObject *object;
    Result result;
} ObjectRequest;

static ObjectRequest *request_each(Db *db, Arena *arena, const char *org, BucketObjects objects,
                                   TaskFunction *send) {
    ObjectRequest *requests = NEW_ARRAY(arena, ObjectRequest, objects.count);
    TaskGroup group = {0};
    for (size_t i = 0; i < objects.count; i++) {
        BucketObject *object = &objects.items[i];
        requests[i] = (ObjectRequest){pool_bucket(db), arena,
                                      key_of(arena, org, object->upload, object->number), object};
        task_group_spawn(db_loop(db), &group, send, &requests[i]);
    }
    task_group_wait(db_loop(db), &group);
    return requests;
}

static Result first_failure(const ObjectRequest *requests, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(requests[i].result);
    return ok();
}

static void put_object(void *context) {
    ObjectRequest *request = context;
    request->result = s3_put(request->bucket, request->key, request->object->content, request->object->hash);
}

Result bucket_put(Db *db, const char *org, BucketObjects objects) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows listed = {0};
    for (const BucketObject *one = objects.items; one < objects.items + objects.count; one++)
        tx_queue(tx, &list_object, PARAMS(one->upload, one->number, one->hash),
                 one == objects.items ? &listed : NULL);
    TRY(tx_commit(tx));
    if (listed.affected != 1)
        return fail(REASON_UNAVAILABLE, "the upload was silent for too long; send it again");
    return first_failure(request_each(db, arena, org, objects, put_object), objects.count);
}

static void get_object(void *context) {
    ObjectRequest *request = context;
    BucketObject *object = request->object;
    request->result =
        s3_get(request->bucket, request->arena, request->key, BUCKET_OBJECT_MAX, &object->content);
    if (request->result.reason == REASON_NOT_FOUND ||
        (succeeded(request->result) && !hash_equal(hash_of(object->content), object->hash)))
        request->result = fail(REASON_INTERNAL, "the object %s is missing or damaged", request->key);
}

Result bucket_get(Db *db, Arena *arena, const char *org, BucketObjects objects) {
    if (!pool_bucket(db))
        return fail(REASON_STORAGE_REFUSED,
                    "the content is in an object store, and this gateway has no --s3-url");
    return first_failure(request_each(db, arena, org, objects, get_object), objects.count);
}

static void delete_object(void *context) {
    ObjectRequest *request = context;
    request->result = s3_delete(request->bucket, request->key);
}

/* A row goes only after its object, so whatever fails is tried again. */
static Result delete_some(Db *db, const char *org, size_t *count) {
    AUTO_ARENA Arena *arena = arena_new();
    BucketObjects objects;
    TRY(db_read(db, arena, org, &find_dropped, PARAMS((int64_t)DELETES_AT_ONCE), INTO_LIST(&objects)));
    const ObjectRequest *deletions = request_each(db, arena, org, objects, delete_object);
    Result outcome = ok();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    for (size_t i = 0; i < objects.count; i++) {
        if (succeeded(deletions[i].result))
            tx_queue(tx, &forget_object, PARAMS(objects.items[i].upload, objects.items[i].number), NULL);
        else
            outcome = deletions[i].result;
    }
    TRY(tx_commit(tx));
    *count = objects.count;
    return outcome;
}

Result bucket_sweep(Db *db, int64_t *removed) {
    *removed = 0;
    if (!pool_bucket(db))
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Rows orgs;
    TRY(db_query(db, arena, NULL, &find_orgs, NO_PARAMS, &orgs));
    Result outcome = ok();
    FOR_EACH_ROW(row, &orgs) {
        for (size_t count = 1; count > 0 && !loop_stopping(db_loop(db));) {
            Result result = delete_some(db, row_text(row, 0), &count);
            if (failed(result)) {
                outcome = result;
                break;
            }
            *removed += (int64_t)count;
        }
    }
    return outcome;
}

static Result put_marker(S3 *bucket, const char *key) {
    Bytes content = BYTES("capgate keeps blobs here\n");
    return s3_put(bucket, key, content, hash_of(content));
}

/* A gateway with the wrong bucket would scatter blobs, and take erased ones for deleted. */
static Result check_own(Db *db, Arena *arena, S3 *bucket, const char *mark) {
    if (!mark) {
        mark = new_id(arena, "deployment");
        TRY(put_marker(bucket, mark));
        TRY(db_execute(db, NULL, &set_mark, PARAMS(mark)));
        TRY(db_read(db, arena, NULL, &read_mark, NO_PARAMS, INTO(&mark, &(bool){0})));
    }
    Result found = s3_get(bucket, arena, mark, KIB, &(Bytes){0});
    if (found.reason == REASON_NOT_FOUND)
        return fail(REASON_USAGE,
                    "this is not the deployment's bucket, which holds the object %s; to move, copy"
                    " every object",
                    mark);
    return found;
}

Result bucket_attach(Db *db, S3 *bucket) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *mark;
    bool has_objects;
    TRY(db_read(db, arena, NULL, &read_mark, NO_PARAMS, INTO(&mark, &has_objects)));
    if (!bucket)
        return has_objects ? fail(REASON_USAGE, "this deployment has blobs in an object store; give --s3-url")
                           : ok();
    const char *probe = new_id(arena, "probe");
    TRY(put_marker(bucket, probe));
    TRY(s3_delete(bucket, probe));
    TRY(check_own(db, arena, bucket, mark));
    pool_set_bucket(db, bucket);
    return ok();
}
