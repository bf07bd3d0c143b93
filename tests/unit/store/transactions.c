#include "tests/support/database.h"

#include <arpa/inet.h>

STATEMENT(list_orgs, "SELECT org FROM orgs");
STATEMENT(add_upload, "INSERT INTO blob_uploads (id) VALUES ($1)");
STATEMENT(add_foreign_upload, "INSERT INTO blob_uploads (org, id) VALUES ('zenith', 'planted')");
STATEMENT(add_upload_in_org, "INSERT INTO blob_uploads (id) SELECT $1 WHERE current_org() <> ''",
          .idle_without_org = true);
STATEMENT(check_told, "SELECT CASE WHEN $1 THEN true ELSE set_config('capgate.org', '', true) IS NULL END");
STATEMENT(count_uploads, "SELECT count(*) FROM blob_uploads");
STATEMENT(lock_upload, "SELECT FROM blob_uploads WHERE id = $1 FOR UPDATE");
STATEMENT(nap, "SELECT pg_sleep($1::bigint / 1000.0) IS NULL");
STATEMENT(echo, "SELECT $1::text, $2::bigint, $3::boolean, $4::bytea, $5::bytea, $6::text[], $7::text");
STATEMENT(echo_columns, "SELECT * FROM unnest($1::text[], $2::bigint[], $3::bytea[])");

static int64_t uploads(Db *db, const char *org) {
    Rows rows;
    assert_ok(db_query(db, test_arena(), org, &count_uploads, NO_PARAMS, &rows));
    return row_int(rows_at(&rows, 0), 0);
}

Test(transactions, an_org_sees_and_writes_only_its_own_rows) {
    Db *db = test_database()->db;
    Rows rows;
    assert_ok(db_query(db, test_arena(), "acme", &list_orgs, NO_PARAMS, &rows));
    cr_assert_eq(rows.count, 1);
    cr_assert_str_eq(row_text(rows_at(&rows, 0), 0), "acme");
    assert_fails(db_query(db, test_arena(), "acme", &add_foreign_upload, NO_PARAMS, NULL), REASON_INTERNAL,
                 "row-level security");

    /* The one connection's tenant setting has now been used, and is empty rather than unset. */
    cr_assert_eq(db_usage(db).open, 1);
    assert_ok(db_query(db, test_arena(), NULL, &list_orgs, NO_PARAMS, &rows));
    cr_assert_eq(rows.count, 0);
}

Test(transactions, queued_statements_commit_in_one_round_trip_or_not_at_all) {
    Db *db = test_database()->db;
    int64_t before = db_usage(db).round_trips;
    Tx *tx = tx_begin(db, test_arena(), "acme");
    for (int i = 0; i < 500; i++)
        tx_queue(tx, &add_upload, PARAMS(format("upload %d", i)), NULL);
    assert_ok(tx_commit(tx));
    cr_assert_eq(db_usage(db).round_trips, before + 1);

    tx = tx_begin(db, test_arena(), "acme");
    tx_queue(tx, &add_upload, PARAMS("new"), NULL);
    tx_queue(tx, &add_upload, PARAMS("upload 7"), NULL);
    tx_queue(tx, &count_uploads, NO_PARAMS, NULL); /* skipped, and so never prepared */
    assert_fails(tx_commit(tx), REASON_CONFLICT, "add_upload");
    assert_fails(tx_flush(tx), REASON_CONFLICT, "add_upload");
    {
        AUTO_TX Tx *abandoned = tx_begin(db, test_arena(), "acme");
        assert_ok(tx_query(abandoned, &add_upload, PARAMS("abandoned"), NULL));
    }
    cr_assert_eq(uploads(db, "acme"), 500);
    cr_assert_eq(db_usage(db).busy, 0);
}

static const char *awkward_text(Random *random) {
    static const char *const parts[] = {"\"", "\\", ",",    "{", "}",  " ",  "NULL",
                                        "'",  "\n", "żółw", "🐢", "$1", ";--"};
    const char *text = "";
    for (size_t count = random_below(random, 5); count > 0; count--)
        text = format("%s%s", text, parts[random_below(random, COUNT(parts))]);
    return text;
}

Test(transactions, values_come_back_as_they_went) {
    Db *db = test_database()->db;
    Arena *arena = test_arena();
    Random random = {7};
    ParamArray texts = {0}, numbers = {0}, blobs = {0};
    for (int round = 0; round < 200; round++) {
        const char *text = awkward_text(&random);
        int64_t number = round == 0 ? INT64_MIN : (int64_t)random_next(&random);
        Bytes bytes = bytes_copy(arena, (Bytes){(const char *)&number, random_below(&random, 9)});
        Texts list = TEXTS(awkward_text(&random), text);
        Rows rows;
        assert_ok(db_query(db, arena, NULL, &echo,
                           PARAMS(text, number, round % 2 == 0, bytes, hash_of(bytes), list, NULL), &rows));
        Row row = rows_at(&rows, 0);
        cr_assert_str_eq(row_text(row, 0), text);
        cr_assert(row_int(row, 1) == number && row_bool(row, 2) == (round % 2 == 0) && row_null(row, 6));
        cr_assert(bytes_equal(row_bytes(row, 3), bytes) && hash_equal(row_hash(row, 4), hash_of(bytes)));
        cr_assert_str_eq(texts_join(arena, row_texts(row, 5), "|"), texts_join(arena, list, "|"));
        ARRAY_ADD(arena, &texts, round % 7 ? text : NULL);
        ARRAY_ADD(arena, &numbers, number);
        ARRAY_ADD(arena, &blobs, round % 5 ? bytes : (Bytes){0});
    }
    Rows rows;
    assert_ok(db_query(db, arena, NULL, &echo_columns, PARAMS(texts, numbers, blobs), &rows));
    cr_assert_eq(rows.count, 200);
    FOR_EACH_ROW(row, &rows) {
        cr_assert(text_equal(row_text(row, 0), row.index % 7 ? texts.items[row.index].text : NULL));
        cr_assert_eq(row_int(row, 1), numbers.items[row.index].number);
        cr_assert(row.index % 5 ? bytes_equal(row_bytes(row, 2), blobs.items[row.index].bytes)
                                : row_null(row, 2));
    }
    assert_fails(db_query(db, arena, "acme", &add_upload, PARAMS("caf\xe9"), NULL), REASON_INVALID_REQUEST,
                 "UTF8");
}

Test(transactions, every_wait_has_a_deadline) {
    TestDatabase *database = test_database();
    Db *db = database->db;
    assert_ok(db_query(db, test_arena(), "acme", &add_upload, PARAMS("held"), NULL));
    Tx *slow = tx_begin(db, test_arena(), NULL);
    tx_set_timeout(slow, 200);
    assert_fails(tx_query(slow, &nap, PARAMS(60000), NULL), REASON_OVERLOADED, "statement timeout");

    AUTO_TX Tx *holder = tx_begin(db, test_arena(), "acme");
    assert_ok(tx_query(holder, &lock_upload, PARAMS("held"), NULL));
    Tx *waiter = tx_begin(db, test_arena(), "acme");
    tx_set_lock_timeout(waiter, 50);
    assert_fails(tx_query(waiter, &lock_upload, PARAMS("held"), NULL), REASON_OVERLOADED, "lock timeout");

    Db *narrow = NULL;
    assert_ok(db_open(test_loop(), &(DbOptions){database->url, .connections = 1, .timeout_ms = 5 * SECOND_MS},
                      &narrow));
    Tx *only = tx_begin(narrow, test_arena(), NULL);
    assert_ok(tx_query(only, &list_orgs, NO_PARAMS, NULL));
    assert_fails(db_query(narrow, test_arena(), NULL, &list_orgs, NO_PARAMS, NULL), REASON_OVERLOADED,
                 "all 1 database");
    tx_rollback(only);
    cr_assert_eq(uploads(narrow, "acme"), 1);
    db_close(narrow);
}

static void cut_gateway_connections(const TestDatabase *database) {
    test_sql(database, "SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_stat_activity"
                       " WHERE datname = current_database() AND usename = 'capgate_gateway'");
}

Test(transactions, a_lost_connection_is_told_from_a_lost_commit_and_is_made_again) {
    TestDatabase *database = test_database();
    Db *db = database->db;
    cut_gateway_connections(database);
    cr_assert_eq(uploads(db, "acme"), 0);

    Tx *tx = tx_begin(db, test_arena(), "acme");
    assert_ok(tx_query(tx, &add_upload, PARAMS("first"), NULL));
    cut_gateway_connections(database);
    assert_fails(tx_query(tx, &add_upload, PARAMS("second"), NULL), REASON_UNAVAILABLE,
                 "lost the connection");

    tx = tx_begin(db, test_arena(), "acme");
    assert_ok(tx_query(tx, &add_upload, PARAMS("third"), NULL));
    cut_gateway_connections(database);
    assert_fails(tx_commit(tx), REASON_COMMIT_UNKNOWN, "unanswered");
    cr_assert_eq(uploads(db, "acme"), 0);
}

Test(transactions, a_malformed_url_is_refused_without_being_quoted) {
    Db *db = NULL;
    Result result = db_open(test_loop(), &(DbOptions){.url = "postgresql://me:hunter2@[::1"}, &db);
    assert_fails(result, REASON_USAGE, "malformed");
    cr_assert(!mentions(result.message, "hunter2"));
}

typedef struct {
    Db *db;
    const char *org;
    Texts *order;
} Asker;

static void ask_in_turn(void *context) {
    STATEMENT(select_one, "SELECT 1");
    const Asker *asker = context;
    assert_ok(db_query(asker->db, test_arena(), asker->org, &select_one, NO_PARAMS, &(Rows){0}));
    PUSH(test_arena(), asker->order, asker->org);
}

Test(pool, orgs_take_turns_at_a_busy_connection) {
    Db *db = NULL;
    assert_ok(db_open(test_loop(), &(DbOptions){test_database()->url, .connections = 1}, &db));
    Texts order = {0};
    Asker loud = {db, "acme", &order}, quiet = {db, "zenith", &order};
    TaskGroup group = {0};
    for (int i = 0; i < 6; i++)
        task_group_spawn(test_loop(), &group, ask_in_turn, i < 4 ? &loud : &quiet);
    task_group_wait(test_loop(), &group);
    cr_assert_str_eq(texts_join(test_arena(), order, " "), "acme acme zenith acme zenith acme");
    db_close(db);
}

Test(transactions, a_silent_server_in_the_url_is_passed_over) {
    const TestDatabase *database = test_database();
    AUTO_CLOSE int silent = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    cr_assert(bind(silent, &address, sizeof address) == 0 && listen(silent, 8) == 0 &&
              getsockname(silent, &address, &(socklen_t){sizeof address}) == 0);
    DbOptions options = {format("postgresql://capgate_gateway:" TEST_DATABASE_PASSWORD
                                "@127.0.0.1:%d,127.0.0.1:%ld/%s?target_session_attrs=read-write",
                                ntohs(address.sin_port), database->port, database->name),
                         .timeout_ms = 4 * SECOND_MS};
    Db *db = NULL;
    assert_ok(db_open(test_loop(), &options, &db));
    Tx *holder = tx_begin(db, test_arena(), "acme");
    assert_ok(tx_query(holder, &count_uploads, NO_PARAMS, NULL));
    cr_assert_eq(uploads(db, "acme"), 0);
    tx_rollback(holder);
    db_close(db);

    /* The second connection went straight to the server that answers. */
    AUTO_CLOSE int first = accept(silent, NULL, NULL), second = accept(silent, NULL, NULL);
    cr_assert(first >= 0 && second < 0);
}

Test(transactions, a_presumption_costs_no_round_trip_and_one_that_fails_writes_nothing) {
    Db *db = test_database()->db;
    const struct {
        bool holds;
        const Statement *write;
        int64_t round_trips, uploads;
    } cases[] = {{false, &add_upload_in_org, 1, 0},
                 {false, &add_upload, 2, 0}, /* the check, and the rollback */
                 {true, &add_upload_in_org, 1, 1},
                 {true, &add_upload, 2, 2}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t before = db_usage(db).round_trips;
        Tx *tx = tx_begin(db, test_arena(), "acme");
        Rows answer;
        tx_presume(tx, &check_told, PARAMS(cases[i].holds), &answer);
        tx_queue(tx, cases[i].write, PARAMS(format("upload %zu", i)), NULL);
        if (cases[i].holds)
            assert_ok(tx_commit(tx));
        else
            assert_fails(tx_commit(tx), REASON_OVERLOADED, "the rows have changed");
        cr_assert_eq(db_usage(db).round_trips - before, cases[i].round_trips, "case %zu", i);
        cr_assert_eq(uploads(db, "acme"), cases[i].uploads, "case %zu", i);
    }
}
