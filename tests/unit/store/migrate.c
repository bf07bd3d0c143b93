#include "lib/store/migrate.h"

#include "lib/base/embedded.h"
#include "tests/support/command.h"
#include "tests/support/database.h"

static size_t migration_count(void) {
    size_t count = 0;
    while (embedded_migrations[count].path)
        count++;
    return count;
}

static Texts migrate_line(const char *url, const char *flag) {
    Texts line = {0};
    const char *words[] = {build_path("cmd/capgate"), "migrate", "--json", "--database-url", url, flag};
    for (size_t i = 0; i < COUNT(words) && words[i]; i++)
        PUSH(test_arena(), &line, words[i]);
    return line;
}

Test(migrate, from_three_places_at_once_each_file_is_applied_once) {
    TestDatabase *database = test_database_empty();
    Ran dry = run_program(migrate_line(database->admin_url, "--dry-run"), (Texts){0}, NULL);
    cr_assert_eq(json_count(json_find(dry.lines, "/0/missing")), migration_count());
    assert_fails(migrate_check_gateway(database->admin), REASON_SCHEMA_MISMATCH, "run `capgate migrate`");

    Background *migrators[3];
    for (size_t i = 0; i < COUNT(migrators); i++)
        migrators[i] = background_start(migrate_line(database->admin_url, NULL), (Texts){0});
    size_t applied = 0;
    for (size_t i = 0; i < COUNT(migrators); i++) {
        Ran ran = background_finish(migrators[i], 0);
        assert_exit(ran, 0);
        applied += json_count(json_find(ran.lines, "/0/applied"));
    }
    cr_assert_eq(applied, migration_count());
    assert_json(run_program(migrate_line(database->admin_url, NULL), (Texts){0}, NULL).lines,
                "[{'applied':[]}]");
    assert_ok(migrate_check_gateway(test_pool(database->url)));
}

Test(migrate, a_failure_leaves_nothing_behind) {
    TestDatabase *database = test_database_empty();
    test_sql(database, "CREATE TABLE runs (taken integer)");
    Texts applied;
    assert_fails(migrate_apply(database->admin, test_arena(), &applied), REASON_INTERNAL,
                 "\"runs\" already exists");
    cr_assert_str_eq(test_sql(database, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "1");
}

Test(migrate, an_owner_that_is_no_superuser_can_migrate) {
    TestDatabase *database = test_database_empty();
    const char *name = database->name;
    test_sql(database, "CREATE ROLE %s_owner LOGIN CREATEROLE PASSWORD 'owner'", name);
    test_sql(database, "ALTER DATABASE %s OWNER TO %s_owner", name, name);
    test_sql(database, "ALTER SCHEMA public OWNER TO %s_owner", name);
    /* From PostgreSQL 16 on, only a role's maker may grant it, and here another database's migration made
     * these. */
    test_sql(database, "GRANT capgate_owner TO %s_owner WITH ADMIN OPTION", name);
    Db *owner = test_pool(format("%s&user=%s_owner&password=owner", database->admin_url, name));
    Texts applied;
    assert_ok(migrate_apply(owner, test_arena(), &applied));
    assert_ok(migrate_apply(owner, test_arena(), &applied));
    cr_assert_eq(applied.count, 0);
    assert_ok(migrate_check_gateway(test_pool(database->url)));
    assert_fails(migrate_check_gateway(owner), REASON_FORBIDDEN, "row-level security");
}

Test(migrate, a_gateway_refuses_another_schema_or_too_strong_a_login) {
    TestDatabase *database = test_database();
    Texts applied;
    assert_ok(migrate_check_gateway(database->db));
    assert_fails(migrate_check_gateway(database->admin), REASON_FORBIDDEN, "row-level security");

    test_sql(database, "INSERT INTO schema_migrations VALUES ('9999_future.sql', sha256(''), 0)");
    assert_fails(migrate_check_gateway(database->db), REASON_SCHEMA_MISMATCH, "newer than this build");
    assert_fails(migrate_apply(database->admin, test_arena(), &applied), REASON_SCHEMA_MISMATCH,
                 "9999_future.sql");

    test_sql(database, "UPDATE schema_migrations SET hash = sha256('') WHERE name LIKE '0001%%'");
    assert_fails(migrate_check_gateway(database->db), REASON_SCHEMA_MISMATCH, "another build");
}
