#include "lib/wire/reply.h"
#include "tests/support/check.h"

typedef struct {
    const char *id;
    int64_t count, ended_at;
    Hash hash;
    Reason reason;
    bool sensitive;
} Row;

typedef struct {
    Row row;
    bool may_read;
    int64_t size;
    const Json *parts;
} View;

static const Shape part_shape =
    DOCUMENT("Part", HAS(TEXT, "label"), MAY_HAVE(OBJECTS, "parts", .shape = &part_shape));
static const Shape row_shape = REPLY(NULL, Row, ALWAYS(TEXT, "id", Row, id), ALWAYS(INT, "count", Row, count),
                                     IF_SET(TIME, "endedAt", Row, ended_at), IF_SET(HASH, "hash", Row, hash),
                                     IF_SET(REASON, "reason", Row, reason),
                                     ALWAYS(EITHER, "level", Row, sensitive, NAMES("normal", "sensitive")));
static const Shape view_shape =
    REPLY_AFTER(&row_shape, "View", View, WHEN(may_read, INT, "size", View, size),
                IF_SET(TREES, "parts", View, parts, &part_shape), MAY_HAVE(TEXT, "note"),
                MAY_HAVE(OBJECT, "extra", .shape = &any_object_shape));

static const char *written(View view) {
    return shape_write(test_arena(), &view_shape, &view).data;
}

Test(reply, writes_members_in_order_and_leaves_out_what_is_absent_or_guarded) {
    cr_assert_str_eq(written((View){{"a", .reason = REASON_OK}, .size = 7}),
                     quoted("{'id':'a','count':0,'level':'normal'}"));
    View whole = {
        {"a", 2, 1000, .reason = REASON_CANCELLED, .sensitive = true}, .may_read = true, .parts = json("[]")};
    cr_assert_str_eq(written(whole),
                     quoted("{'id':'a','count':2,'endedAt':'1970-01-01T00:00:01.000Z','reason':'cancelled',"
                            "'level':'sensitive','size':0,'parts':[]}"));
}

Test(reply, is_described_by_name_and_requires_only_what_is_always_there) {
    Json *shared = json("{}");
    assert_json(shape_schema_shared(test_arena(), &view_shape, shared),
                "{'$ref':'#/components/schemas/View'}");
    assert_json(json_find(shared, "/View/required"), "['id','count','level']");
    assert_json(json_find(shared, "/View/properties/level/enum"), "['normal','sensitive']");
    assert_json(json_find(shared, "/Part/properties/parts/items"), "{'$ref':'#/components/schemas/Part'}");
    cr_assert_null(json_find(shared, "/View/additionalProperties"));
}
