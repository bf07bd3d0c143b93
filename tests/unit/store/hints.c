#include "lib/store/hints.h"

#include "tests/support/database.h"

STATEMENT(anything, "SELECT 1");

Test(hints, reach_another_gateway_however_many_there_are) {
    TestDatabase *database = test_database();
    Db *other = test_pool(database->url);
    AUTO_HINT HintWatch *first = hint_watch(other, "topic 0"), *last = hint_watch(other, "topic 1999");
    AUTO_HINT HintWatch *unsent = hint_watch(other, "topic 2000");
    /* Each is woken once as the listener connects. */
    cr_assert(hint_wait(first, MINUTE_MS) && hint_wait(last, 0) && hint_wait(unsent, 0));

    for (int i = 0; i < 2000; i++) /* 20 KB, where one NOTIFY holds 8 */
        hint_send(database->db, format("topic %d", i));
    cr_assert(hint_wait(first, MINUTE_MS) && hint_wait(last, MINUTE_MS));
    cr_assert_not(hint_wait(unsent, 50));

    test_sql(database, "SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_stat_activity"
                       " WHERE datname = current_database() AND query LIKE 'LISTEN%%'");
    cr_assert(hint_wait(unsent, MINUTE_MS), "what was sent while nobody listened may have been anything");
}

Test(hints, follow_a_commit_and_never_a_rollback) {
    Db *db = test_database()->db;
    AUTO_HINT HintWatch *watch = hint_watch(db, "changed");
    cr_assert(hint_wait(watch, MINUTE_MS));
    for (int committing = 0; committing <= 1; committing++) {
        AUTO_TX Tx *tx = tx_begin(db, test_arena(), "acme");
        hint_on_commit(tx, "changed");
        assert_ok(tx_query(tx, &anything, NO_PARAMS, NULL));
        cr_assert_not(hint_wait(watch, 0));
        if (committing)
            assert_ok(tx_commit(tx));
    }
    cr_assert(hint_wait(watch, 0));
}
