/* Erasure, legal holds, retention periods and blob collection. */
#include "lib/store/retention.h"
#include "lib/store/blobs.h"
#include "tests/support/agent.h"
#include "tests/support/database.h"
#include "tests/support/visitor.h"

#define WRITE_OP "{'id':'%s','op':'artifact_write','args':{'path':'output/%s','content':'%s'}}"

static const char *ended_run(Agent *agent, const char *content) {
    agent_claim(agent, NULL);
    agent_upload(agent, "input/shared", "", "in every run");
    assert_json(agent_op(agent, format(WRITE_OP, "a", "a", content)), "{'status':'ok'}");
    assert_json(agent_op(agent, format(WRITE_OP, "b", "b", "other")), "{'status':'ok'}");
    assert_json(agent_call(agent, "POST", "/finish", NULL), "{'state':'finished'}");
    return agent->run;
}

/* How many requests and artifacts of the run are left. */
static const char *left_of(const Stack *stack, const char *run_id) {
    return stack_sql(stack, format("select (select count(salt) from ops where run_id = '%s'), "
                                   "(select count(*) from artifacts where run_id = '%s')",
                                   run_id, run_id));
}

Test(erasure, waits_for_runs_and_holds_and_leaves_the_ledger_provable) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    assert_mentions(capgate(stack, "retention", "erase", agent->run).err, "has not ended");
    const char *run_id = ended_run(agent, "a patient");
    const char *earlier = capgate(stack, "receipt", run_id, "a", "--with-contents").out;

    const char *holds[] = {
        text_at(capgate(stack, "retention", "hold", run_id, "--comment", "Case 1.", "--json").lines, "/0/id"),
        text_at(capgate(stack, "retention", "hold", "--comment", "Case 2.", "--json").lines, "/0/id")};
    for (size_t i = 0; i < COUNT(holds); i++) {
        assert_refused(visit_post(visitor_admin(stack), "/v1/erasures", "{'runId':'%s'}", run_id),
                       "legal_hold", run_id);
        assert_exit(capgate(stack, "retention", "release", holds[i]), 0);
    }
    cr_assert_str_eq(left_of(stack, run_id), "2|3");
    assert_mentions(capgate(stack, "retention", "erase", run_id, "typo").err, "typo");
    assert_json(capgate(stack, "retention", "erase", run_id, "a", "--json").lines,
                "[{'opsErased':1,'artifactsErased':1}]");
    assert_json(agent_call(agent, "GET", "/files/content?path=output/a", NULL), "{'problem':'not_found'}");
    assert_json(agent_claim(agent, format("'fromRun':'%s'", run_id)), "{'problem':'erased'}");
    assert_exit(capgate(stack, "receipt", run_id, "b", "--with-contents"), 0);
    assert_json(capgate(stack, "retention", "erase", run_id, "--json").lines,
                "[{'opsErased':1,'artifactsErased':2}]");
    cr_assert_str_eq(left_of(stack, run_id), "0|0");

    assert_mentions(capgate(stack, "receipt", run_id, "a", "--with-contents").err, "erased");
    assert_exit(capgate_with_input(stack, capgate(stack, "receipt", run_id, "a").out, "receipt", "verify"),
                0);
    assert_exit(capgate_with_input(stack, earlier, "receipt", "verify"), 0);
    assert_exit(capgate(stack, "ledger", "verify"), 0);
    Json *events = stack_events(stack, NULL);
    cr_assert_not(mentions(shown(events), "a patient"));
    cr_assert_eq(count_matches(events, "{'type':'admin.erased','actor':{'role':'admin'}}"), 2);
    cr_assert_eq(count_matches(events, "{'type':'admin.hold.released'}"), 2);
}

static bool has_blob(const Stack *stack, const char *content) {
    return *stack_sql(stack, format("select 1 from blobs where hash = sha256('%s')", content));
}

Test(retention, sweeps_what_is_due_and_nothing_that_is_still_needed) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--retention-interval=100ms"));
    stack_apply(stack, NULL,
                "{'rules':[{'id':'write','effect':'allow','when':{'op':['artifact_write']}},"
                "{'id':'ask','effect':'require_approval','when':{'op':['artifact_read']}}]}");
    Agent *agent = agent_enrol(stack, NULL);
    const char *held = ended_run(agent, "held"), *dead = ended_run(agent, "dead"),
               *due = ended_run(agent, "due");
    assert_exit(capgate(stack, "retention", "hold", held, "--comment", "Case 1."), 0);
    stack_sql(
        stack,
        format("insert into dead_letters (org, run_id, reason, created_at) values ('demo', '%s', 'x', 0)",
               dead));
    agent_claim(agent, NULL);
    agent_upload(agent, "input/pending", "", "pending");
    Json *waiting = agent_op(agent, "{'id':'r','op':'artifact_read','args':{'path':'input/pending'}}");

    assert_exit(capgate(stack, "retention", "set", "--files", "soon"), 2);
    assert_exit(capgate(stack, "retention", "set", "--files", "1ms", "--contents", "30d"), 0);
    assert_eventually(text_equal(left_of(stack, due), "2|0"));
    assert_json(capgate(stack, "retention", "set", "--contents", "1ms", "--json").lines,
                "[{'contentsMs':1,'filesMs':1}]");
    assert_eventually(text_equal(left_of(stack, due), "0|0"));
    stack_await_event(stack, "{'type':'retention.erased','runId':'%s','opsErased':2}", due);
    cr_assert(has_blob(stack, "due"));

    stack_sql(stack, "update blobs set check_at = check_at - 3600000");
    assert_eventually(text_equal(stack_sql(stack, "select count(check_at) from blobs"), "0"));
    cr_assert_not(has_blob(stack, "due"));
    cr_assert(has_blob(stack, "held") && has_blob(stack, "dead") && has_blob(stack, "in every run"));
    cr_assert_str_eq(left_of(stack, held), "2|3");
    assert_exit(capgate(stack, "approvals", "approve", text_at(waiting, "/approvalId")), 0);
    assert_json(agent_await(agent, "r"), "{'result':{'content':'pending'}}");
    assert_exit(capgate(stack, "dead-letters", "dismiss", dead), 0);
    assert_eventually(text_equal(left_of(stack, dead), "0|0"));
    assert_exit(capgate(stack, "ledger", "verify"), 0);
}

static int64_t collect(const TestDatabase *database) {
    int64_t looked_at, removed;
    assert_ok(blobs_collect(database->db, 10, &looked_at, &removed));
    return removed;
}

static void put(Db *db, Bytes content) {
    AUTO_TX Tx *tx = tx_begin(db, test_arena(), "acme");
    blob_put(tx, content);
    assert_ok(tx_commit(tx));
}

Test(collection, spares_content_that_an_upload_has_just_found_or_is_finding) {
    TestDatabase *database = test_database();
    Bytes large = {NEW_ARRAY(test_arena(), char, 2 * BLOB_CHUNK_SIZE), 2 * BLOB_CHUNK_SIZE};
    const char *age = "update blobs set check_at = check_at - 3600000";
    put(database->db, BYTES("small"));
    put(database->db, large);
    cr_assert_eq(collect(database), 0);

    test_sql(database, "%s", age);
    put(database->db, BYTES("small"));
    {
        AUTO_TX Tx *tx = tx_begin(database->db, test_arena(), "acme");
        blob_put(tx, large);
        assert_ok(tx_flush(tx));
        cr_assert_eq(collect(database), 0);
        assert_ok(tx_commit(tx));
    }
    cr_assert_eq(collect(database), 0);

    test_sql(database, "%s", age);
    cr_assert_eq(collect(database), 2);
    int64_t swept;
    assert_ok(blobs_sweep_uploads(database->db, HOUR_MS, &swept));
    cr_assert_str_eq(test_sql(database, "select count(*) from chunks"), "0");
}
