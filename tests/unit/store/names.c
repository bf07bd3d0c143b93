#include "tests/support/database.h"
#include "tests/support/name_server.h"

static Result connect_by_name(const char *hosts, int64_t delay_ms, int64_t timeout_ms) {
    const TestDatabase *database = test_database();
    name_server_start(delay_ms);
    DbOptions options = {format("postgresql://capgate_gateway:" TEST_DATABASE_PASSWORD
                                "@/%s?host=%s&port=%ld",
                                database->name, hosts, database->port),
                         .timeout_ms = timeout_ms};
    Db *db = NULL;
    Result opened = db_open(test_loop(), &options, &db);
    if (succeeded(opened))
        db_close(db);
    cr_assert(name_server_answers() > 0, "the loop stood still: %s", opened.message);
    return opened;
}

Test(names, the_loop_runs_while_the_databases_name_is_looked_up) {
    assert_ok(connect_by_name("db.test", 0, MINUTE_MS));
}

Test(names, so_it_does_for_a_later_host_of_the_url) {
    assert_ok(connect_by_name("/absent,gone.test,db.test", 0, MINUTE_MS));
}

Test(names, a_slow_answer_does_not_count_as_the_servers_silence) {
    assert_ok(connect_by_name("db.test", 5 * SECOND_MS, 4 * SECOND_MS));
}

Test(names, an_unknown_one_is_named) {
    assert_fails(connect_by_name("gone.test", 0, MINUTE_MS), REASON_UNAVAILABLE, "gone.test");
}
