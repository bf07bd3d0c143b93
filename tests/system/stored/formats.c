/* What each release stored, in tests/stored/VERSION, must open in this one. scripts/make-stored writes it. */
#include "cli/dev/credentials.h"
#include "lib/wire/manifest.h"
#include "tests/support/stack.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ZERO_KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n"
#define offline(...) run(build_path("cmd/capgate"), __VA_ARGS__, "--dir", "/nonexistent")
#define kept(name) format("%s/%s", release, name)

static void for_each_release(void (*open_it)(const char *release)) {
    glob_t releases;
    cr_assert_eq(glob(source_path("tests/stored/*"), GLOB_ONLYDIR, NULL, &releases), 0);
    for (size_t i = 0; i < releases.gl_pathc; i++)
        open_it(releases.gl_pathv[i]);
    globfree(&releases);
}

static void open_proofs(const char *release) {
    const char *key = kept("ledger.key.pub");
    assert_exit(
        offline("ledger", "verify", kept("export.jsonl"), "--trust", key, "--checkpoint", kept("checkpoint")),
        0);
    assert_exit(offline("receipt", "verify", kept("program.receipt"), "--trust", key), 0);
    Ran refund = offline("receipt", "verify", kept("refund.receipt"), "--trust", key);
    assert_exit(refund, 0);
    assert_mentions(refund.out, "clerk@example.com");
    assert_exit(offline("receipt", "verify", kept("refund.receipt"), "--trust", kept("manifest.key.pub")), 1);
}

Test(formats, exports_checkpoints_and_receipts_verify) {
    for_each_release(open_proofs);
}

/* Not through `capgate manifest verify`, which refuses one that has expired. */
static Manifest manifest_in(const char *path, const char *key_path) {
    Json *file = NULL;
    Envelope envelope;
    PublicKey key;
    Manifest manifest;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(path)), &file));
    assert_ok(
        shape_parse(test_arena(), &envelope_shape, bytes_of(shown(json_get(file, "manifest"))), &envelope));
    assert_ok(public_key_load(key_path, &key));
    assert_ok(manifest_open(test_arena(), &envelope, (PublicKeys){.items = &key, .count = 1}, &manifest));
    return manifest;
}

/* The same folder must come to the same hashes, or an upgrade would make every runner stale. */
static void open_config_and_seal(const char *release) {
    const char *folder = scratch_folder(), *key = format("%s/key", folder);
    const char *build = format("%s/build", folder), *signed_now = format("%s/signed", folder);
    assert_exit(run("sh", "-c", "cat \"$1\" \"$2\" >\"$0\" && chmod +x \"$0\"", build,
                    build_path("cmd/capgate-runner"), kept("seal")),
                0);
    Ran seal = run(build, "seal");
    assert_exit(seal, 0);
    assert_exit(offline("keygen", key), 0);
    assert_exit(
        offline("manifest", "sign", kept("config"), "--org", "stored", "--key", key, "--out", signed_now), 0);
    Manifest now = manifest_in(signed_now, format("%s.pub", key));
    Manifest then = manifest_in(kept("signed-manifest"), kept("manifest.key.pub"));
    cr_assert(hash_equal(now.policy_hash, then.policy_hash) && hash_equal(now.tools_hash, then.tools_hash));
    assert_mentions(seal.out, hash_text(then.policy_hash).text);
}

Test(formats, config_folders_and_seals_keep_their_hashes) {
    for_each_release(open_config_and_seal);
}

/* 1.0.0's dump has no empty folder. This one is in a version that no op saw. */
static const char add_folder_mark[] =
    "SET session_replication_role = replica; INSERT INTO workspace_files SELECT org, run_id,"
    " 'output/empty/.capgate-folder', 98, 99, sha256(''), 0, 420, false FROM workspace_files LIMIT 1";

/* Nor has it an approval that still waits. These are removed again after the upgrade. */
static const char add_waiting[] =
    "SET session_replication_role = replica;"
    " CREATE TEMP TABLE given (id, op, request, version) AS VALUES ('w1', 'artifact_write', '\"content\":', "
    "1),"
    " ('w2', 'artifact_write', '\"contentRef\":', 1), ('w3', 'http_request', '\"body\":', 1),"
    " ('w4', 'http_request', '\"requestRef\":', 1), ('w5', 'exec_argv', '', 0), ('w6', 'exec_argv', '', 1),"
    " ('w7', 'tool_call', '\"contentRef\":', 1), ('w8', 'browser_step', '', 0);"
    " INSERT INTO ops SELECT copy.* FROM (SELECT * FROM ops LIMIT 1) model, given, jsonb_populate_record("
    "  NULL::ops, to_jsonb(model) || to_jsonb(given)) copy;"
    " INSERT INTO approvals SELECT org, id, run_id, id, version, '', '[]', 0, 0 FROM ops JOIN given USING "
    "(id)";
static const char take_waiting[] =
    "WITH taken AS (DELETE FROM approvals WHERE id ~ '^w.$' RETURNING id, refers),"
    " gone AS (DELETE FROM ops WHERE id ~ '^w.$') SELECT string_agg(id, ' ' ORDER BY id) FROM taken WHERE "
    "refers";

/* Restores the dump beside the shared stack's database, and upgrades it. Returns its name. */
static const char *restore(const Stack *stack, const char *release) {
    const char *name = new_id(test_arena(), "stored");
    stack_sql(stack, format("CREATE DATABASE %s TEMPLATE template0", name));
    const char *url = format("%s%cdbname=%s", text_at(stack->context, "/databaseUrl"),
                             strchr(text_at(stack->context, "/databaseUrl"), '?') ? '&' : '?', name);
    assert_exit(run("bash", "-o", "pipefail", "-c", "zcat \"$0\" | psql -Xq1 -v ON_ERROR_STOP=1 -f - \"$1\"",
                    kept("database.sql.gz"), url),
                0);
    if (text_ends_with(release, "/1.0.0"))
        assert_exit(
            run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-c", add_folder_mark, "-c", add_waiting, url), 0);
    Ran migrated = offline("migrate", "--database-url", url);
    cr_assert_eq(migrated.exit_code, 0,
                 "%sA released migration never changes. Before a release, run scripts/make-stored.",
                 migrated.err);
    const char *marked = "SELECT path, kind, mode FROM workspace_files WHERE path LIKE 'output/empty%'";
    cr_assert_str_eq(run("psql", "-XAt", "-c", marked, url).out,
                     text_ends_with(release, "/1.0.0") ? "output/empty|folder|493\n" : "");
    if (text_ends_with(release, "/1.0.0"))
        cr_assert_str_eq(run("psql", "-XAt", "-c", take_waiting, url).out, "w2 w4 w6 w8\n");
    return name;
}

/* A later release may add members to an answer, and nothing else. */
static void expect_same_answers(const Stack *stack, const char *release) {
    Json *answers = run("cat", kept("answers.jsonl")).lines;
    cr_assert_gt(json_count(answers), 10);
    for (size_t i = 0; i < json_count(answers); i++) {
        const Json *command = json_get(json_at(answers, i), "command"),
                   *then = json_get(json_at(answers, i), "lines");
        Texts words = {0};
        for (size_t word = 0; word < json_count(command); word++)
            PUSH(test_arena(), &words, json_text(json_at(command, word)));
        PUSH(test_arena(), &words, "--json");
        Ran now = stack_command(stack, NULL, words);
        cr_expect(json_count(then) > 0 && json_matches(now.lines, then), "%s was %.3000s\nand is %.3000s%s",
                  shown(command), shown(then), now.out, now.err);
    }
}

static void expect_whole_files(const Stack *stack) {
    Json *artifacts = capgate(stack, "artifacts", "list", "--json").lines;
    cr_assert_geq(json_count(artifacts), 3);
    for (size_t i = 0; i < json_count(artifacts); i++) {
        Ran got = capgate(stack, "artifacts", "get", text_at(json_at(artifacts, i), "/id"));
        assert_mentions(shown(json_at(artifacts, i)), hash_text(hash_of(bytes_of(got.out))).text);
    }
}

static void expect_approvals_outlast(const Stack *stack, const char *manifest_key) {
    const char *id =
        text_at(capgate(stack, "approvals", "list", "--state", "approved", "--json").lines, "/0/id");
    Ran show;
    cr_assert_eq(unlink(manifest_key), 0);
    assert_eventually(!mentions((show = capgate(stack, "approvals", "show", id, "--json")).out, "\"call\":"));
    assert_json(show.lines, "[{'state':'approved','request':{'op':'tool_call'}}]");
}

static void open_database(const char *release) {
    Stack *host = stack_org(NULL, NULL);
    const char *name = restore(host, release);
    const char *url =
        format("postgresql://capgate_gateway@127.0.0.1:%s/%s", stack_sql(host, "SHOW port"), name);
    const char *master_key = write_file(scratch_folder(), "secrets.key", ZERO_KEY);
    assert_exit(offline("secret", "add-key", master_key), 0);
    const char *trusted = scratch_folder();
    const char *old_key = write_file(trusted, "old.pub", read_file(kept("manifest.key.pub")));
    write_file(trusted, "new.pub", read_file(format("%s/manifest.key.pub", host->directory)));
    Background *gateway = stack_background(
        host, TEXTS("dev", "gateway", "--name", name, format("--gateway-flag=--database-url=%s", url),
                    format("--gateway-flag=--secrets-key=%s", master_key),
                    format("--gateway-flag=--manifest-key=%s", trusted),
                    format("--gateway-flag=--retired-ledger-key=%s", kept("ledger.key.pub"))));
    assert_mentions(background_line(gateway), "ready");

    Stack stack = {.directory = format("%s/gateways/%s", host->directory, name), .org = "stored"};
    Ran admin = offline("token", "first-admin", "admin@example.com", "--database-url", url,
                        "--database-password-file", format("%s/" GATEWAY_PASSWORD_FILE, host->directory));
    assert_exit(admin, 0);
    cr_assert_eq(setenv("CAPGATE_TOKEN_FILE", write_file(scratch_folder(), "token", admin.out), 1), 0);
    expect_same_answers(&stack, release);
    expect_whole_files(&stack);
    assert_json(capgate(&stack, "secret", "rekey", "--json").lines, "[{'secrets':1,'unopened':[]}]");
    assert_exit(capgate(&stack, "apply", kept("config"), "--no-build"), 0);
    assert_exit(capgate(&stack, "ledger", "verify", "--checkpoint", kept("checkpoint"), "--trust",
                        kept("ledger.key.pub"), "--trust",
                        format("%s/" LEDGER_KEY_FILE ".pub", host->directory)),
                0);
    expect_approvals_outlast(&stack, old_key);
    unsetenv("CAPGATE_TOKEN_FILE");
    assert_exit(background_finish(gateway, SIGTERM), 0);
}

Test(formats, databases_upgrade_and_answer_as_they_did) {
    for_each_release(open_database);
}
