/* What a database superuser can do to a ledger, and what verification then says. */
#include "lib/ledger/checkpoint.h"
#include "tests/support/visitor.h"

#include <signal.h>

static const char *const tables[] = {"events", "ledger_heads", "ledger_hashes", "checkpoints"};

/* As one transaction, in which ORG stands for the condition that picks this org's rows. */
static void tamper(const Stack *stack, const char *sql) {
    stack_sql(stack, with_each_replaced(sql, "ORG", format("org = '%s'", stack->org)));
}

static void back_up(const Stack *stack) {
    assert_exit(capgate(stack, "ledger", "checkpoint"), 0);
    Texts steps = {0};
    PUSH(test_arena(), &steps, format("create schema \"%s\"", stack->org));
    for (size_t i = 0; i < COUNT(tables); i++)
        PUSH(
            test_arena(), &steps,
            format("create table \"%s\".%s as select * from %s where ORG", stack->org, tables[i], tables[i]));
    tamper(stack, texts_join(test_arena(), steps, ";"));
}

static void restore(const Stack *stack) {
    Texts steps = {0};
    for (size_t i = 0; i < COUNT(tables); i++)
        PUSH(test_arena(), &steps,
             format("delete from %s where ORG; insert into %s table \"%s\".%s", tables[i], tables[i],
                    stack->org, tables[i]));
    tamper(stack, texts_join(test_arena(), steps, ";"));
}

static void assert_invalid(Ran ran, const char *part) {
    assert_exit(ran, 1);
    assert_mentions(ran.err, part);
}

#define EDIT_7 \
    "update events set body = convert_to(replace(convert_from(body, 'UTF8'), '\"type\"', '\"typo\"'), " \
    "'UTF8') where ORG and position = 7;"
#define SHIFT(from, by) \
    "update events set position = position + 100000 where ORG and position >= " #from ";" \
    "update events set position = position - 100000 + " #by " where ORG and position > 100000;"
#define COPY_3_TO(position) \
    "insert into events select org, " position \
    ", time, type, run_id, op_id, reason, body from events where ORG and position = 3;"

Test(tampering, fails_verification_and_is_placed) {
    Stack *stack = stack_org(NULL, NULL);
    run_ops(stack, LIST_OP, LIST_OP);
    back_up(stack);
    int64_t size = int_at(capgate(stack, "ledger", "verify", "--json").lines, "/0/size");
    const char *cases[][2] = {
        {EDIT_7, "position 7 is not the one"},
        {"delete from events where ORG and position = 7", "position 7 is missing"},
        {"delete from events where ORG and position = 7;" SHIFT(8, -1), "position 7 is not the one"},
        {"update events e set body = (select body from events where ORG and position = 17 - e.position) "
         "where ORG and position in (8, 9)",
         "position 8 is not the one"},
        {SHIFT(7, 1) COPY_3_TO("7"), "position 7 is not the one"},
        {COPY_3_TO("(select max(position) + 1 from events where ORG)"),
         format("from position %ld on", size + 1)},
        {"delete from events where ORG and position > 9", "positions 10 to "},
        {"delete from events where ORG", "positions 1 to "},
        {EDIT_7 "delete from ledger_hashes where ORG", "are not the ones that were signed"},
        {"update checkpoints set note = left(note, -12) || E'AAAAAAAAAA=\\n' where ORG",
         "no trusted key signed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        tamper(stack, cases[i][0]);
        assert_invalid(capgate(stack, "ledger", "verify"), cases[i][1]);
        restore(stack);
    }
    assert_json(capgate(stack, "ledger", "verify", "--json").lines, "[{'verified':true,'size':%ld}]", size);
}

Test(tampering, an_export_needs_only_a_key_and_a_restore_must_be_declared) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *key = text_at(stack->context, "/ledgerKeyFile");
    back_up(stack);
    const char *early = write_file(folder, "early", capgate(stack, "ledger", "checkpoint").out);
    run_op(stack, LIST_OP);
    const char *late = write_file(folder, "late", capgate(stack, "ledger", "checkpoint").out);
    const char *text = capgate(stack, "ledger", "export").out,
               *file = write_file(folder, "ledger.jsonl", text);
#define OFFLINE(...) run(build_path("cmd/capgate"), "ledger", "verify", "--dir", folder, __VA_ARGS__)
    assert_exit(OFFLINE(file, "--trust", key, "--checkpoint", early, "--checkpoint", late), 0);
    assert_exit(capgate_with_input(stack, text, "ledger", "verify", "-"), 0);
    assert_exit(OFFLINE(file), 2);
    assert_invalid(OFFLINE(file, "--trust", format("%s/manifest.key.pub", stack->directory)),
                   "no trusted key");

    /* What is left is a sound ledger, so only a checkpoint kept elsewhere shows the loss. */
    restore(stack);
    assert_exit(capgate(stack, "ledger", "verify"), 0);
    assert_invalid(capgate(stack, "ledger", "verify", "--checkpoint", late), "this ledger ends at position");
    visitor_as(stack, "ops");
    assert_invalid(capgate(stack, "ledger", "checkpoint"), "new-epoch");
    assert_invalid(capgate(stack, "ledger", "verify"), "no checkpoint covers");

    assert_mentions(capgate(stack, "ledger", "new-epoch", "--comment", "Last night's backup.").out,
                    format("capgate/%s/epoch_", stack->org));
    run_ops(stack, LIST_OP, LIST_OP);
    assert_json(capgate(stack, "ledger", "verify", "--checkpoint", early, "--json").lines,
                "[{'restores':1}]");
    assert_invalid(capgate(stack, "ledger", "verify", "--checkpoint", late), "before the restore declared");
}

static MerkleProof proof_in(const Json *reply) {
    Texts steps = {0};
    MerkleProof proof;
    for (size_t i = 0; i < json_count(json_get(reply, "proof")); i++)
        PUSH(test_arena(), &steps, text_at(reply, format("/proof/%zu", i)));
    assert_ok(merkle_proof_decode(test_arena(), steps, &proof));
    return proof;
}

static Checkpoint checkpoint_in(const Stack *stack, const Json *reply) {
    PublicKey key;
    Checkpoint checkpoint;
    assert_ok(public_key_load(text_at(stack->context, "/ledgerKeyFile"), &key));
    assert_ok(checkpoint_open(test_arena(), bytes_of(text_at(reply, "/checkpoint")), (PublicKeys){&key, 1},
                              &checkpoint));
    return checkpoint;
}

Test(proofs, hold_across_three_levels_of_tiles) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *auditor = visitor_as(stack, "auditor");
    Checkpoint old = checkpoint_in(stack, visit_get(auditor, "/v1/ledger").json);
    stack_sql(stack, format("insert into pending_events (org, time, type, body) select '%s', 0, 'x', "
                            "convert_to('{\"n\":' || n || '}', 'UTF8') from generate_series(1, 66000) n",
                            stack->org));
    int64_t size = old.size + 66000;
    const char *newest = format("select max(size) from checkpoints where org = '%s'", stack->org);
    assert_eventually(task_sleep(test_loop(), 300) &&
                      text_equal(stack_sql(stack, newest), format("%ld", size)));

    const int64_t positions[] = {256, 257, 40000, 65536, 65537, size};
    for (size_t i = 0; i < COUNT(positions); i++) {
        Json *reply = answer_with(visit_get(auditor, "/v1/ledger/inclusion?position=%ld", positions[i]), 200);
        Hash leaf =
            merkle_leaf(bytes_of(quoted("{'position':%ld,'n':%ld}", positions[i], positions[i] - old.size)));
        cr_assert(
            merkle_includes(checkpoint_in(stack, reply).root, size, leaf, positions[i] - 1, proof_in(reply)));
    }
    Json *reply = answer_with(visit_get(auditor, "/v1/ledger/consistency?from=%ld", old.size), 200);
    cr_assert(merkle_extends(checkpoint_in(stack, reply).root, size, old.root, old.size, proof_in(reply)));
    assert_refused(visit_get(auditor, "/v1/ledger/inclusion?position=%ld", size + 1), "invalid_request",
                   "no position");
    assert_refused(visit_get(auditor, "/v1/ledger/consistency?from=1&size=%ld", size + 1), "invalid_request",
                   "only");
    assert_json(capgate(stack, "ledger", "verify", "--json").lines, "[{'size':%ld}]", size);
    tamper(stack, "delete from events where ORG and position between 3000 and 3001");
    assert_invalid(capgate(stack, "ledger", "verify"), "positions 3000 to 3001 are missing");
}

Test(ledger_key, is_replaced_only_with_the_old_one_named) {
    Stack *stack = stack_private((Texts){0});
    const char *folder = scratch_folder(), *key = format("%s/new.key", folder);
    const char *old = write_file(folder, "old.pub", read_file(text_at(stack->context, "/ledgerKeyFile")));
    assert_exit(capgate(stack, "ledger", "checkpoint"), 0);
    assert_exit(capgate(stack, "keygen", key), 0);
    const char *use_new = format("--gateway-flag=--ledger-key=%s", key);
    stack_stop(stack, SIGTERM);
    stack_start(stack, TEXTS(use_new));
    visitor_as(stack, "ops");
    assert_invalid(capgate(stack, "ledger", "checkpoint"), "--retired-ledger-key");
    stack_stop(stack, SIGTERM);
    stack_start(stack, TEXTS(use_new, format("--gateway-flag=--retired-ledger-key=%s", old)));
    assert_exit(capgate(stack, "ledger", "verify", "--trust", format("%s.pub", key)), 0);
    assert_invalid(capgate(stack, "ledger", "verify", "--trust", old), "no trusted key");
}
