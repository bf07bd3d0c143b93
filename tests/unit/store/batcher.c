#include "lib/store/batcher.h"

#include "tests/support/database.h"

#define SUBMITTERS 100

STATEMENT(add_uploads, "INSERT INTO blob_uploads (id) SELECT unnest($1::text[])");

typedef struct {
    Batcher *batcher;
    const char *org, *id;
    Result result;
    bool led;
} Submitter;

/* The last member writes every member's row. */
static void submit(void *context) {
    Submitter *submitter = context;
    AUTO_ARENA Arena *arena = arena_new();
    BatchMember member = {submitter->batcher, arena, submitter->org, submitter->id};
    while (batch_take_turn(&member)) {
        TxBatch *batch = member.batch;
        submitter->led = member.first;
        cr_assert_eq(member.first, batch->shared == NULL);
        if (member.first)
            batch->shared = NEW(tx_arena(batch->tx), Texts);
        Texts *ids = batch->shared;
        cr_assert_eq(batch->items.items[ids->count], submitter->id, "turns are in order of arrival");
        task_yield(test_loop());
        PUSH(tx_arena(batch->tx), ids, submitter->id);
        if (member.last)
            tx_queue(batch->tx, &add_uploads, PARAMS(*ids), NULL);
        batch_end_turn(&member);
    }
    submitter->result = member.result;
}

static Submitter *start_submitters(Batcher *batcher, TaskGroup *group) {
    Submitter *all = NEW_ARRAY(test_arena(), Submitter, SUBMITTERS);
    for (int i = 0; i < SUBMITTERS; i++) {
        all[i] = (Submitter){batcher, i % 2 ? "acme" : "zenith", format("item %d", i)};
        task_group_spawn(test_loop(), group, submit, &all[i]);
    }
    return all;
}

static int count_committed(const Submitter *all) {
    int count = 0;
    for (int i = 0; i < SUBMITTERS; i++)
        count += succeeded(all[i].result);
    return count;
}

Test(batcher, many_requests_share_few_commits_each_in_its_own_org) {
    TestDatabase *database = test_database();
    TaskGroup group = {0};
    Batcher *batcher = batcher_new(database->db, 32);
    Submitter *all = start_submitters(batcher, &group);
    task_group_wait(test_loop(), &group);
    cr_assert_eq(count_committed(all), SUBMITTERS);
    int batches = 0;
    for (int i = 0; i < SUBMITTERS; i++)
        batches += all[i].led;
    cr_assert_eq(batches, 6, "each org's 50 go as 1, 32 and 17, not in %d batches", batches);
    cr_assert_str_eq(
        test_sql(database,
                 "SELECT count(*) FROM blob_uploads WHERE (org = 'acme') = (substr(id, 6)::int %% 2 = 1)"),
        "100");
    batcher_free(batcher);
}

Test(batcher, a_bad_row_or_a_held_lock_hurts_nobody_else) {
    TestDatabase *database = test_database();
    test_sql(database, "INSERT INTO blob_uploads (org, id) VALUES ('acme', 'item 11')");
    Tx *holder = tx_begin(database->db, test_arena(), "zenith");
    assert_ok(tx_query(holder, &add_uploads, PARAMS(TEXTS("item 20")), NULL));

    TaskGroup group = {0};
    Batcher *batcher = batcher_new(database->db, 32);
    Submitter *all = start_submitters(batcher, &group);
    assert_eventually(group.running == 1);
    cr_assert_eq(count_committed(all), SUBMITTERS - 2);
    assert_fails(all[11].result, REASON_CONFLICT, "add_uploads");

    tx_rollback(holder);
    task_group_wait(test_loop(), &group);
    assert_ok(all[20].result);
    batcher_free(batcher);
}
