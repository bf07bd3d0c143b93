/* Schema drift: the op table, the decoders, the store's statements and the migrations agree. */
#include "gateway/drivers/drivers.h"
#include "gateway/frame/caller.h"

#include "lib/store/artifacts.h"
#include "lib/store/columns.h"
#include "lib/store/runs.h"
#include "lib/wire/op.h"
#include "policy/policy.h"
#include "tests/support/command.h"
#include "tests/support/database.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <string.h>

Test(drift, each_op_has_a_row_a_decoder_a_driver_and_a_schema) {
    const char *const samples[OP_KIND_COUNT] = {
        [OP_ARTIFACT_READ] = "{'path':'input/a'}",
        [OP_ARTIFACT_WRITE] = "{'path':'output/a','content':''}",
        [OP_ARTIFACT_EDIT] = "{'path':'output/a','edits':[{'old':'a','new':'b'}]}",
        [OP_ARTIFACT_LIST] = "{}",
        [OP_EXEC_ARGV] = "{'argv':['/usr/bin/true']}",
        [OP_TOOL_CALL] = "{'tool':'crm_lookup'}",
        [OP_HTTP_REQUEST] = "{'profile':'crm','path':'/people'}",
        [OP_BROWSER_STEP] = "{'action':'read'}",
        [OP_EXEC_CODE] = "{'code':'1'}",
        [OP_SESSION_STEP] = "{'action':'list'}",
    };
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++) {
        const OpSpec *spec = op_spec(kind);
        cr_assert(samples[kind] && spec->args && spec->handler != HANDLER_NONE, "op %d", kind);
        const Driver *driver = driver_for(kind);
        cr_assert(driver->executor->execute && (spec->summary || driver->show), "%s", op_names[kind]);
        cr_assert_eq(driver->executor == &sandbox_executor, op_is_sandboxed(kind), "%s", op_names[kind]);
        cr_assert_eq(driver->session != NULL, OP_TAKES(spec, session_id), "%s", op_names[kind]);
        /* Only policy/browser.c makes a held request wait for a person, and only for an op with an action. */
        cr_assert(!spec->holds_requests || OP_TAKES(spec, action), "%s", op_names[kind]);
        /* Rules on files and on ways out go by the row, so it must own up to what the arguments can do. */
        cr_assert(!OP_TAKES(spec, path) || spec->workspace != FILES_NONE, "%s", op_names[kind]);
        cr_assert(!OP_TAKES(spec, argv) || spec->runs_program, "%s", op_names[kind]);
        cr_assert(!(OP_TAKES(spec, network) || OP_TAKES(spec, url) || OP_TAKES(spec, tool)) ||
                      spec->network != OP_NETWORK_NONE,
                  "%s", op_names[kind]);
        Op op, again;
        assert_ok(op_decode(test_arena(), json("{'op':'%s','args':%s}", op_names[kind], samples[kind]), &op));
        assert_ok(op_parse(test_arena(), op_request(test_arena(), &op), &again));
        cr_assert(op.kind == kind && again.kind == kind &&
                  hash_equal(op_request_hash(&op), op_request_hash(&again)));
        assert_mentions(shown(op_schema(test_arena())), format("\"%s\"", op_names[kind]));
    }
    cr_assert_null(op_names[OP_KIND_COUNT]);
}

Test(drift, each_list_of_words_in_a_table_is_the_codes) {
    const struct {
        const char *constraint;
        const char *const *names;
    } lists[] = {
        {"op_status_check", op_status_names}, {"op_decision_check", effect_names},
        {"run_state_check", run_state_names}, {"artifacts_kind_check", artifact_kind_names},
        {"tokens_role_check", role_names},
    };
    TestDatabase *database = test_database();
    for (size_t i = 0; i < COUNT(lists); i++) {
        const char *in_code = test_sql(database,
                                       "SELECT string_agg(word, ' ' ORDER BY word) FROM "
                                       "string_to_table('%s', ' ') word WHERE word <> ''",
                                       texts_join(test_arena(), texts_of(lists[i].names), " "));
        const char *in_table = test_sql(
            database,
            "SELECT string_agg(word[1], ' ' ORDER BY word[1]) FROM pg_constraint,"
            " regexp_matches(pg_get_constraintdef(oid), '''(\\w+)''', 'g') word WHERE conname = '%s'",
            lists[i].constraint);
        cr_expect(text_equal(in_table, in_code), "%s allows \"%s\", and the code has \"%s\"",
                  lists[i].constraint, in_table, in_code);
    }
}

/* The adjacent string literals at *rest, joined; moves *rest past them. */
static const char *read_literals(const char **rest) {
    const char *at = *rest;
    Buffer text = buffer_new(MIB);
    for (at += strspn(at, " \n"); *at == '"'; at += 1 + strspn(at + 1, " \n"))
        for (at++; *at != '"'; at++) {
            bool escaped = *at == '\\';
            at += escaped;
            buffer_append_byte(&text, (char)(escaped && *at == 'n' ? '\n' : *at));
        }
    *rest = at;
    return buffer_take(&text, test_arena()).data;
}

/* clang-format off */
#define TABLES(X) \
    X(approval) X(artifact) X(enrolment) X(erasure) X(file) X(image) X(lease) X(ledger_item) X(letter) \
    X(live) X(oauth_token) X(object) X(op) X(op_count) X(open_call) X(org_runs) X(run) X(runner) X(secret) \
    X(session) X(token_role) X(webhook) X(consent)
/* clang-format on */
#define DECLARE(name) extern const Column name##_columns[];
#define LISTED(name) {#name "_columns", name##_columns},
TABLES(DECLARE)

static const Column *table_named(const char *name) {
    const struct {
        const char *name;
        const Column *table;
    } tables[] = {TABLES(LISTED)};
    for (size_t i = 0; i < COUNT(tables); i++)
        if (text_equal(tables[i].name, name))
            return tables[i].table;
    cr_assert_fail("add %s to TABLES", name);
    return NULL;
}

/* From its initialiser, as the preprocessor leaves it. */
static Statement read_statement(const char *at) {
    Statement statement = {.name = text_before(test_arena(), at, " ")};
    at = strchr(at, ',') + 1;
    statement.sql = read_literals(&at);
    statement.planned_each_time = text_starts_with(at, ", 1");
    char table[64], when[64];
    int found = sscanf(at, ", %*d, %63[a-z_], %63[A-Z_]", table, when);
    statement.table = found > 0 ? table_named(table) : NULL;
    if (found > 1)
        statement.written =
            1U << name_index((const char *[]){"ON_INSERT", "ON_UPDATE", "ON_SHORT_UPDATE", NULL}, when);
    return statement;
}

/* Each column of its result has a row in its table, whose member can hold that type. */
static void check_result(PGconn *connection, const Statement *statement) {
    static const char *const oids[] = {
        [COLUMN_TEXT] = " 25 ",   [COLUMN_BYTES] = " 17 25 114 ", [COLUMN_INT] = " 20 21 23 ",
        [COLUMN_BOOL] = " 16 ",   [COLUMN_HASH] = " 17 ",         [COLUMN_TEXTS] = " 1009 ",
        [COLUMN_REASON] = " 25 ", [COLUMN_ENUM] = " 25 "};
    PGresult *result = PQdescribePrepared(connection, "");
    for (int i = 0; i < PQnfields(result); i++) {
        const Column *column = column_find(statement->table, PQfname(result, i));
        cr_expect(column && strstr(oids[column->type], format(" %u ", PQftype(result, i))) &&
                      (column->type == COLUMN_ENUM) == (column->names != NULL),
                  "%s: its table has no fitting row for %s", statement->name, PQfname(result, i));
    }
    PQclear(result);
}

static const char *store_source(void) {
    Ran source = run("sh", "-c", "cd \"$0\" && cc -E -P -I. $(pkg-config --cflags libpq) lib/store/*.c",
                     source_path("."));
    assert_exit(source, 0);
    return source.out;
}

static bool next_statement(const char **source, Statement *statement) {
    const char *mark = "static const Statement ", *at = strstr(*source, mark);
    if (at) {
        *source = at + strlen(mark);
        *statement = read_statement(*source);
    }
    return at != NULL;
}

Test(drift, every_statement_of_the_store_fits_the_migrated_schema) {
    const char *source = store_source();
    PGconn *connection = PQconnectdb(test_database()->url);
    size_t count = 0;
    for (Statement statement; next_statement(&source, &statement); count++) {
        PGresult *result = PQprepare(connection, "", statement_sql(test_arena(), &statement), 0, NULL);
        cr_expect_eq(PQresultStatus(result), PGRES_COMMAND_OK, "%s: %s", statement.name,
                     PQresultErrorMessage(result));
        PQclear(result);
        if (statement.table)
            check_result(connection, &statement);
    }
    PQfinish(connection);
    cr_assert_gt(count, 100);
}

/* Plans are cached and serve every org, so one that was made for an empty org must not read all of a full
 * one. */
Test(drift, no_cached_plan_reads_all_of_an_orgs_runs_ops_or_runners) {
    PGconn *connection = PQconnectdb(test_database()->url);
    PQclear(PQexec(connection, "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan;"
                               "SET capgate.org = 'acme'"));
    const char *source = store_source();
    size_t scans = 0;
    for (Statement statement; next_statement(&source, &statement);) {
        if (statement.planned_each_time || text_equal(statement.name, "count_running")) /* an operator's */
            continue;
        PQclear(PQprepare(connection, "next", statement_sql(test_arena(), &statement), 0, NULL));
        PGresult *described = PQdescribePrepared(connection, "next");
        const char *values = "";
        for (int i = 0; i < PQnparams(described); i++)
            values = i ? format("(NULL, %s", values + 1) : "(NULL)";
        PGresult *plan = PQexec(connection, format("EXPLAIN EXECUTE next %s", values));
        for (int i = 0; i + 1 < PQntuples(plan); i++) {
            const char *node = PQgetvalue(plan, i, 0), *condition = PQgetvalue(plan, i + 1, 0);
            if (!strstr(node, "Index") || !(strstr(node, " on run") || strstr(node, " on ops")))
                continue;
            scans++;
            cr_expect(!strstr(condition, "Index Cond: (org = ") ||
                          !(strstr(node, "_pkey") || strstr(node, "_key")),
                      "%s:\n%s\n%s", statement.name, node, condition);
        }
        PQclear(plan);
        PQclear(described);
        PQclear(PQexec(connection, "DEALLOCATE ALL"));
    }
    PQfinish(connection);
    cr_assert_gt(scans, 20);
}
