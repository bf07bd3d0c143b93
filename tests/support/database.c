#include "tests/support/database.h"

#include "cli/dev/ports.h"
#include "cli/dev/postgres.h"
#include "lib/store/migrate.h"
#include "tests/support/site.h"

#include <libpq-fe.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char *url_of(int64_t port, const char *user, const char *database) {
    AUTO_SECRET Secret *password = secret_new(BYTES(TEST_DATABASE_PASSWORD));
    return postgres_url(test_arena(), port, user, password, database);
}

static const char *execute(const char *url, const char *sql) {
    PGconn *connection = PQconnectdb(url);
    PGresult *result = PQexec(connection, sql);
    ExecStatusType status = PQresultStatus(result);
    cr_assert(status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK, "%s: %s", sql,
              PQerrorMessage(connection));
    bool has_value = PQntuples(result) > 0 && PQnfields(result) > 0 && !PQgetisnull(result, 0, 0);
    const char *value = has_value ? text_copy(test_arena(), PQgetvalue(result, 0, 0)) : NULL;
    PQclear(result);
    PQfinish(connection);
    return value;
}

const char *test_sql(const TestDatabase *database, const char *pattern, ...) {
    char *sql = NULL;
    va_list arguments;
    va_start(arguments, pattern);
    cr_assert(vasprintf(&sql, pattern, arguments) >= 0);
    va_end(arguments);
    arena_defer(test_arena(), free, sql);
    return execute(database->admin_url, sql);
}

Db *test_pool(const char *url) {
    Db *db = NULL;
    assert_ok(db_open(test_loop(), &(DbOptions){.url = url}, &db));
    /* The arena is never freed; this keeps the pool from being reported as a leak. */
    *NEW(test_arena(), Db *) = db;
    return db;
}

static void make_template(int64_t port, const Secret *password) {
    execute(url_of(port, "postgres", "postgres"), "CREATE DATABASE migrated");
    const char *url = url_of(port, "postgres", "migrated");
    Db *db = test_pool(url);
    Texts applied;
    assert_ok(migrate_apply(db, test_arena(), &applied));
    assert_ok(migrate_set_gateway_password(db, password));
    db_close(db);
    execute(url, "INSERT INTO orgs (org) VALUES ('acme'), ('zenith')");
}

static void start_server(const char *folder) {
    AUTO_SECRET Secret *password = secret_new(BYTES(TEST_DATABASE_PASSWORD));
    PostgresPlan plan = {format("%s/postgres", folder), 0, password,
                         TEXTS("fsync=off", "max_connections=300")};
    Daemon daemon = {.log_path = format("%s/postgres.log", folder)};
    assert_ok(port_choose(&plan.port));
    assert_ok(postgres_prepare(test_loop(), test_arena(), &plan, &daemon));
    daemon.stop_signal = 0; /* it outlives this test */
    assert_ok(daemon_start(&daemon));
    site_adopt(daemon.child.pid, SIGQUIT);
    assert_ok(postgres_await(test_loop(), &plan, &daemon));
    make_template(plan.port, password);
    write_file(folder, "port", format("%ld", plan.port));
}

static TestDatabase *copy_of(const char *template) {
    TestDatabase *database = NEW(test_arena(), TestDatabase);
    cr_assert(
        text_to_int(read_file(format("%s/port", site_once("database", start_server))), &database->port));
    database->name = new_id(test_arena(), "test");
    execute(url_of(database->port, "postgres", "postgres"),
            format("CREATE DATABASE %s TEMPLATE %s", database->name, template));
    database->url = url_of(database->port, "capgate_gateway", database->name);
    database->admin_url = url_of(database->port, "postgres", database->name);
    database->admin = test_pool(database->admin_url);
    return database;
}

TestDatabase *test_database_empty(void) {
    return copy_of("template0");
}

TestDatabase *test_database(void) {
    TestDatabase *database = copy_of("migrated");
    database->db = test_pool(database->url);
    return database;
}
