/* Sealed builds, started as an operator starts them. */
#include "lib/wire/hash.h"
#include "tests/support/stack.h"

#include <string.h>
#include <sys/stat.h>

static Bytes contents(const char *path) {
    Bytes bytes;
    assert_ok(file_read(test_arena(), path, GIB, &bytes));
    return bytes;
}

static const char *token_for(const Stack *stack, const char *build) {
    Ran minted = capgate(stack, "runner", "token", build);
    assert_exit(minted, 0);
    return write_file(scratch_folder(), "token", minted.out);
}

static Ran start(const Stack *stack, const char *build, const char *token) {
    return run_program(TEXTS(build),
                       TEXTS(format("CAPGATE_GATEWAY_URL=%s", text_at(stack->context, "/runnerUrl")),
                             format("CAPGATE_CA_FILE=%s", text_at(stack->context, "/caFile")),
                             format("CAPGATE_BOOTSTRAP_TOKEN_FILE=%s", token)),
                       quoted("{'op':'artifact_list','args':{}}\n"));
}

static Json *build_new(const Stack *stack, const char *flag) {
    Ran built = capgate(stack, "runner", "build", "--out", scratch_folder(), "--json", flag);
    assert_exit(built, 0);
    return json_at(built.lines, 0);
}

Test(builds, are_named_by_their_hashes_read_only_and_hold_no_secret) {
    Stack *stack = stack_org(NULL, NULL);
    Json *build = build_new(stack, NULL);
    const char *path = text_at(build, "/path");
    Json *seal = json_at(run(path, "seal", "--json").lines, 0);
    cr_assert_str_eq(path_base(path), format("capgate-runner-development-%.8s-%.8s-%s",
                                             text_at(seal, "/manifest/policyHash") + strlen("sha256:"),
                                             text_at(seal, "/manifest/manifestHash") + strlen("sha256:"),
                                             text_at(build, "/buildId")));
    Bytes bytes = contents(path);
    Hash hash = hash_of(bytes);
    assert_json(seal, "{'runnerHash':'%s'}", hash_text(hash).text);
    cr_assert(
        find_match(capgate(stack, "runner", "builds").lines, "{'runnerHash':'%s'}", hash_text(hash).text));
    struct stat status;
    cr_assert(stat(path, &status) == 0 && (status.st_mode & 0222) == 0);

    Bytes unsealed = contents(build_path("cmd/capgate-runner"));
    cr_assert(bytes_equal(bytes_slice(bytes, 0, unsealed.size), unsealed));
    Bytes added = bytes_slice(bytes, unsealed.size, SIZE_MAX);
    cr_assert(!bytes_contains(added, bytes_trim(contents(text_at(stack->context, "/tokenFile")))));
    cr_assert(!bytes_contains(added, BYTES("PRIVATE KEY")));

    const char *token = token_for(stack, path);
    Ran ran = start(stack, path, token);
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'status':'ok'}]");
    cr_assert(find_match(stack_events(stack, text_at(ran.lines, "/0/runId")), "{'runnerHash':'%s'}",
                         hash_text(hash).text));
    ran = start(stack, path, token);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "(unauthenticated)");
}

Test(builds, a_minimal_one_has_only_the_json_lines_protocol) {
    Stack *stack = stack_org(NULL, NULL);
    const char *path = text_at(build_new(stack, "--minimal"), "/path");
    assert_json(start(stack, path, token_for(stack, path)).lines, "[{'status':'ok'}]");
    Ran ran = capgate(stack, "mcp", "--runner", path);
    assert_exit(ran, 2);
    assert_mentions(ran.err, "no mode \"mcp\"");
    cr_assert(!bytes_contains(contents(path), BYTES("tools/call")));
    cr_assert(bytes_contains(contents(build_path("cmd/capgate-runner")), BYTES("tools/call")));
}

Test(builds, an_altered_or_unsealed_one_is_refused) {
    Stack *stack = stack_org(NULL, NULL);
    const char *path = text_at(build_new(stack, NULL), "/path");
    const char *token = token_for(stack, path);
    Bytes bytes = contents(path);
    char *word = memmem(bytes.data, bytes.size, "Modes of this build", strlen("Modes of this build"));
    cr_assert(word);
    word[0] = 'N';
    const char *altered = format("%s/altered", scratch_folder());
    assert_ok(file_replace(altered, bytes, 0755));
    Ran ran = start(stack, altered, token);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "(runner_unknown)");
    stack_await_event(stack, "{'type':'runner.rejected','reason':'runner_unknown'}");
    assert_mentions(start(stack, build_path("cmd/capgate-runner"), token).err, "has no seal");
}

Test(builds, an_old_one_takes_a_narrower_manifest_and_never_a_wider) {
    Stack *stack = stack_org(NULL, NULL);
    const char *path = text_at(build_new(stack, NULL), "/path");
    stack_apply(stack, "{'allowedOps':['artifact_read']}", NULL);
    assert_json(start(stack, path, token_for(stack, path)).lines, "[{'reason':'op_not_allowed'}]");
    stack_apply(stack, "{'allowedExecutables':['/usr/bin/id']}", NULL);
    Ran ran = start(stack, path, token_for(stack, path));
    assert_exit(ran, 1);
    assert_mentions(ran.err, "/usr/bin/id");
    stack_await_event(stack, "{'type':'runner.rejected','reason':'manifest_stale'}");
}
