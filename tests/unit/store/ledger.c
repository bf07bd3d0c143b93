#include "lib/store/ledger.h"

#include "lib/base/task.h"
#include "tests/support/database.h"

/* Queues the growth of acme's tree from one size to another. */
static Tx *extension(Db *db, int64_t old_size, int64_t size, Rows *added) {
    TreeGrowth growth = {.old_size = old_size};
    for (int64_t i = old_size; i < size; i++)
        PUSH(test_arena(), &growth.levels[0], hash_of(BYTES("leaf")));
    Tx *tx = tx_begin(db, test_arena(), "acme");
    ledger_extend(tx, &growth, size, BYTES("note"), added);
    return tx;
}

typedef struct {
    Db *db;
    Rows added;
    Result committed;
    bool done;
} Rival;

static void extend_further(void *context) {
    Rival *rival = context;
    rival->committed = tx_commit(extension(rival->db, 0, 3, &rival->added));
    rival->done = true;
}

Test(ledger, the_second_to_extend_a_tree_adds_nothing_and_causes_no_error) {
    TestDatabase *database = test_database();
    Rows added;
    Tx *first = extension(database->db, 0, 2, &added);
    assert_ok(tx_flush(first));
    Rival rival = {test_pool(database->url)};
    task_spawn(test_loop(), extend_further, &rival);
    assert_eventually(test_sql(database, "SELECT pid::text FROM pg_stat_activity WHERE datname = "
                                         "current_database() AND wait_event_type = 'Lock'"));
    assert_ok(tx_commit(first));
    assert_eventually(rival.done);
    assert_ok(rival.committed);
    cr_assert_eq(added.affected, 1);
    cr_assert_eq(rival.added.affected, 0);
    cr_assert_str_eq(test_sql(database, "SELECT string_agg(size::text, ',') FROM checkpoints"), "2");

    assert_ok(tx_commit(extension(database->db, 2, 3, &added)));
    cr_assert_eq(added.affected, 1);
}
