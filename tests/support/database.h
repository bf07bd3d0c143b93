/* A private PostgreSQL for tests of lib/store/ that need no daemons. The test program shares one server, and
 * each test gets a freshly migrated database with orgs "acme" and "zenith". */
#pragma once

#include "lib/store/db.h"
#include "tests/support/check.h"

#define TEST_DATABASE_PASSWORD "test" /* of both logins */

typedef struct {
    Db *db;    /* as the gateway's role, on test_loop() */
    Db *admin; /* as the superuser */
    const char *url;
    const char *admin_url;
    int64_t port;
    const char *name;
} TestDatabase;

TestDatabase *test_database(void);
/* The same with no schema, and so with no `db`. */
TestDatabase *test_database_empty(void);
Db *test_pool(const char *url);

/* Runs one command as the superuser; the first column of its first row as text, or NULL if it has none. */
const char *test_sql(const TestDatabase *database, const char *format, ...) PRINTF(2);
