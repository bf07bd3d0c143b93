#include "lib/store/columns.h"

#include "tests/support/database.h"

typedef enum { SHADE_UNSET, SHADE_LIGHT, SHADE_DARK } Shade;
static const char *const shade_names[] = {"", "light", "dark", NULL};

typedef struct {
    int64_t id, time, doubled;
    const char *text;
    Bytes bytes;
    Hash hash;
    Texts texts;
    bool flag;
    Reason reason;
    Shade shade;
} Sample;

static const Column sample_columns[] = {
    {COLUMN(Sample, id), .written = ON_INSERT},
    {COLUMN(Sample, time), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE, .zero_is_null = true},
    {COLUMN(Sample, doubled), .sql = "2 * id"},
    {COLUMN(Sample, text), .written = ON_INSERT | ON_UPDATE, .assignment = "coalesce(?, text)"},
    {COLUMN(Sample, bytes), .written = ON_INSERT},
    {COLUMN(Sample, hash), .written = ON_INSERT},
    {COLUMN(Sample, texts), .written = ON_INSERT},
    {COLUMN(Sample, flag), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(Sample, reason), .written = ON_INSERT},
    {COLUMN(Sample, shade), .written = ON_INSERT, .names = shade_names},
    {0},
};

STATEMENT(create,
          "CREATE TEMP TABLE samples (shade text, reason text, flag boolean, texts text[], hash bytea,"
          " bytes bytea, text text, time bigint, id bigint)");
WRITE_STATEMENT(insert_one, sample_columns, ON_INSERT, "INSERT INTO samples ({columns}) VALUES ({values})");
WRITE_STATEMENT(insert_many, sample_columns, ON_INSERT, "INSERT INTO samples ({columns}) SELECT {arrays}");
WRITE_STATEMENT(update, sample_columns, ON_UPDATE, "UPDATE samples SET {assignments} WHERE id = $1");
ROW_STATEMENT(select_from, sample_columns, "SELECT {columns} FROM samples WHERE id >= $1 ORDER BY id");
STATEMENT(count_nulls, "SELECT count(*) FROM samples WHERE (time, text, bytes, hash, reason, shade) IS NULL");

Test(columns, a_structs_parameters_follow_the_statements_own) {
    cr_assert_str_eq(statement_sql(test_arena(), &update),
                     "UPDATE samples SET time = $2::bigint, text = coalesce($3::text, text), flag = "
                     "$4::boolean WHERE id = $1");
}

Test(columns, what_is_written_alone_or_together_is_read_back) {
    Db *db;
    assert_ok(db_open(test_loop(), &(DbOptions){test_database()->url}, &db));
    Tx *tx = tx_begin(db, test_arena(), NULL);
    Sample full = {.id = 1,
                   .time = -5,
                   .text = "a \"{b}\" \\ $1",
                   .bytes = BYTES("\0x"),
                   .hash = hash_of(BYTES("x")),
                   .texts = TEXTS("NULL", "a,\"b\\"),
                   .flag = true,
                   .reason = REASON_REVOKED,
                   .shade = SHADE_DARK};
    Sample given[] = {full, {.id = 2, .reason = REASON_OK}, full, {.id = 4, .reason = REASON_OK}};
    given[2].id = 3;
    assert_ok(tx_query(tx, &create, NO_PARAMS, NULL));
    tx_write(tx, &insert_one, NO_PARAMS, &given[0], NULL);
    tx_write(tx, &insert_one, NO_PARAMS, &given[1], NULL);
    tx_write_all(tx, &insert_many, NO_PARAMS, &given[2], 2);
    LIST(Sample) found;
    assert_ok(tx_read(tx, &select_from, PARAMS(0), INTO_LIST(&found)));
    cr_assert_eq(found.count, COUNT(given));
    for (size_t i = 0; i < found.count; i++) {
        const Sample *in = &given[i], *out = &found.items[i];
        cr_assert(out->id == in->id && out->doubled == 2 * in->id && out->time == in->time &&
                  out->flag == in->flag && out->reason == in->reason && out->shade == in->shade);
        cr_assert(text_equal(out->text, in->text) && bytes_equal(out->bytes, in->bytes) &&
                  hash_present(out->hash) == hash_present(in->hash));
        cr_assert_str_eq(texts_join(test_arena(), out->texts, "|"), texts_join(test_arena(), in->texts, "|"));
    }
    int64_t nulls;
    assert_ok(tx_read(tx, &count_nulls, NO_PARAMS, INTO(&nulls)));
    cr_assert_eq(nulls, 2);

    Sample changed = {.id = 99, .time = 7};
    tx_write(tx, &update, PARAMS(3), &changed, NULL);
    assert_ok(tx_read(tx, &select_from, PARAMS(3), INTO_RECORD(&changed)));
    cr_assert(changed.id == 3 && changed.time == 7 && !changed.flag && text_equal(changed.text, full.text) &&
              hash_equal(changed.hash, full.hash));
    assert_ok(tx_read(tx, &select_from, PARAMS(5), INTO_RECORD(&changed)));
    cr_assert(changed.id == 0 && !changed.text);
    tx_rollback(tx);
    db_close(db);
}

Test(columns, a_short_update_is_chosen_only_if_it_writes_every_change) {
    Sample before = {.text = "a"};
    cr_assert_not(needs_full_update(sample_columns, &before, &(Sample){.text = before.text, .time = 1}));
    cr_assert(needs_full_update(sample_columns, &before, &(Sample){.text = before.text, .flag = true}));
    cr_assert(needs_full_update(sample_columns, &before, &(Sample){.text = "b"}));
}
