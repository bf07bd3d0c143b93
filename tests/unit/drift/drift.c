/* Schema drift: the op table, the decoders, the store's statements and the migrations agree. */
#include "gateway/frame/caller.h"
#include "lib/store/artifacts.h"
#include "lib/store/runs.h"
#include "lib/wire/op.h"
#include "policy/policy.h"
#include "tests/support/command.h"
#include "tests/support/database.h"

#include <libpq-fe.h>
#include <string.h>

Test(drift, each_op_has_a_row_a_decoder_and_a_schema) {
    const char *const samples[OP_KIND_COUNT] = {
        [OP_ARTIFACT_READ] = "{'path':'input/a'}",
        [OP_ARTIFACT_WRITE] = "{'path':'output/a','content':''}",
        [OP_ARTIFACT_LIST] = "{}",
        [OP_EXEC_ARGV] = "{'argv':['/usr/bin/true']}",
        [OP_TOOL_CALL] = "{'tool':'crm_lookup'}",
        [OP_HTTP_REQUEST] = "{'profile':'crm','path':'/people'}",
        [OP_BROWSER_STEP] = "{'action':'read'}",
    };
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++) {
        const OpSpec *spec = op_spec(kind);
        cr_assert(samples[kind] && spec->args && spec->handler != HANDLER_NONE, "op %d", kind);
        cr_assert_str_eq(spec->name, op_names[kind]);
        Op op, again;
        assert_ok(op_decode(test_arena(), json("{'op':'%s','args':%s}", spec->name, samples[kind]), &op));
        assert_ok(op_parse(test_arena(), op_request(test_arena(), &op), &again));
        cr_assert(op.kind == kind && again.kind == kind &&
                  hash_equal(op_request_hash(&op), op_request_hash(&again)));
        assert_mentions(shown(op_schema(test_arena())), format("\"%s\"", spec->name));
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

/* The adjacent string literals at `at`, joined. */
static const char *read_literals(const char *at) {
    Buffer text = buffer_new(MIB);
    for (at += strspn(at, " \n"); *at == '"'; at += 1 + strspn(at + 1, " \n"))
        for (at++; *at != '"'; at++) {
            bool escaped = *at == '\\';
            at += escaped;
            buffer_append_byte(&text, (char)(escaped && *at == 'n' ? '\n' : *at));
        }
    return buffer_take(&text, test_arena()).data;
}

Test(drift, every_statement_of_the_store_fits_the_migrated_schema) {
    Ran source = run("sh", "-c", "cd \"$0\" && cc -E -P -I. $(pkg-config --cflags libpq) lib/store/*.c",
                     source_path("."));
    assert_exit(source, 0);
    PGconn *connection = PQconnectdb(test_database()->url);
    const char *mark = "static const Statement ";
    size_t count = 0;
    for (const char *at = source.out; (at = strstr(at, mark)); count++) {
        at += strlen(mark);
        PGresult *result = PQprepare(connection, "", read_literals(strchr(at, ',') + 1), 0, NULL);
        cr_expect_eq(PQresultStatus(result), PGRES_COMMAND_OK, "%.*s: %s", (int)strcspn(at, " "), at,
                     PQresultErrorMessage(result));
        PQclear(result);
    }
    PQfinish(connection);
    cr_assert_gt(count, 100);
}
