#include "lib/wire/report.h"

#include "tests/support/check.h"

#include <string.h>

typedef struct {
    SigningKey key;
    Grant grant;
    Json *report;
    Bytes result;
    Bytes outputs;
} Sample;

#define SOME_HASH hash_of(BYTES("some"))

/* A production report that holds. */
static Sample sample_with(const char *changed_path) {
    Arena *arena = test_arena();
    WorkspaceEntry change = {changed_path, SOME_HASH, 4, WORKSPACE_MODE_FILE};
    Sample sample = {
        .key = signing_key_generate(arena),
        .grant = {.op = OP_EXEC_ARGV,
                  .environment = ENVIRONMENT_PRODUCTION,
                  .mode = SANDBOX_WORKSPACE_WRITE,
                  .image = SOME_HASH,
                  .limits = limits_default(arena),
                  .stdio_max_bytes = MIB},
        .result = BYTES("{\"exitCode\":0}"),
        .outputs = shape_write(arena, &outputs_shape, &(Outputs){.changes = {&change, 1}}),
    };
    Enforcement v2 = ENFORCED_CGROUP_V2;
    Report report = {
        SOME_HASH,
        hash_of(sample.result),
        hash_of(sample.outputs),
        .evidence = {BACKEND_PRODUCTION, "1.0.0", "commit", "0.8.0", "/usr/bin/bwrap", SOME_HASH,
                     op_table_hash(), SOME_HASH, SOME_HASH, SOME_HASH, SOME_HASH,
                     .limits = {sample.grant.limits,
                                MIB,
                                {v2, v2, v2, v2, ENFORCED_PROJECT_QUOTA, ENFORCED_SUPERVISOR}},
                     .observed = {(1U << NAMESPACE_COUNT) - 1, NO_CAPABILITIES, true, SECCOMP_ENFORCES, 70000,
                                  true, true, "group"},
                     .landlock = {true, 2}, .cleanup = {true, false, true, true, true}},
    };
    sample.report = shape_encode(arena, &report_shape, &report);
    return sample;
}

static Sample sample(void) {
    return sample_with("output/a");
}

static Result check_signed_by(const Sample *given, const SigningKey *key) {
    Arena *arena = test_arena();
    Envelope envelope =
        envelope_sign(arena, key, REPORT_KIND, REPORT_VERSION, json_compact(arena, given->report));
    SignedReport sent = {shape_write(arena, &envelope_shape, &envelope), given->result, given->outputs};
    CheckedReport verified;
    Result verdict = report_check(arena, &sent, given->key.public_key, &given->grant, SOME_HASH, &verified);
    cr_assert_eq(verified.outputs.changes.count, succeeded(verdict),
                 "outputs come only with a report that holds");
    return verdict;
}

static Result check(Sample given) {
    return check_signed_by(&given, &given.key);
}

/* A NULL value removes the member. */
static Sample edited(const char *pointer, const Json *value) {
    Sample changed = sample();
    const char *name = strrchr(pointer, '/') + 1;
    Json *parent = json_find(changed.report, format("%.*s", (int)(name - 1 - pointer), pointer));
    json_remove(parent, name);
    json_set(parent, name, value);
    return changed;
}

static size_t spoil_each_member(const Json *object, const char *pointer) {
    size_t count = 0;
    for (size_t i = 0; json_type(object) == JSON_OBJECT && i < json_count(object); i++) {
        const Json *value = object->items[i].value;
        const char *member = format("%s/%s", pointer, object->items[i].key.data);
        cr_expect_eq(check(edited(member, NULL)).reason, REASON_EVIDENCE_INVALID, "without %s", member);
        const Json *other = json_type(value) == JSON_BOOL ? json("'true'") : json("true");
        cr_expect_eq(check(edited(member, other)).reason, REASON_EVIDENCE_INVALID, "mistyped %s", member);
        count += 1 + spoil_each_member(value, member);
    }
    return count;
}

Test(report, every_field_must_be_there_with_its_type) {
    assert_ok(check(sample()));
    cr_assert_geq(spoil_each_member(sample().report, ""), 50);
}

Test(report, each_shortfall_is_named) {
    const char *other_hash = format("'%s'", hash_text(hash_of(BYTES("other"))).text);
    const char *const cases[][3] = {
        {"/evidence/cleanup/processTreeReaped", "false", "cleanup"},
        {"/evidence/cleanup/cgroupRemoved", "false", "cleanup"},
        {"/evidence/cleanup/workspaceTornDown", "false", "cleanup"},
        {"/evidence/cleanup/quotaReleased", "false", "cleanup"},
        {"/evidence/sandboxBackend", "'linux-bwrap-dev'", "production accepts only"},
        {"/evidence/sandboxBackend", "'none'", "sandboxBackend"},
        {"/evidence/observed/namespaces", "['user','mount','pid','ipc','uts','cgroup']", "net namespace"},
        {"/evidence/observed/capabilities", "'0000000000200000'", "capabilities"},
        {"/evidence/observed/noNewPrivs", "false", "privileges"},
        {"/evidence/observed/seccomp", "'absent'", "no seccomp"},
        {"/evidence/observed/seccomp", "'log'", "only logged"},
        {"/evidence/observed/hostUid", "0", "root"},
        {"/evidence/observed/uidDistinct", "false", "shared its uid"},
        {"/evidence/observed/rootReadOnly", "false", "writable"},
        {"/evidence/landlock/enforced", "false", "Landlock"},
        {"/evidence/limits/pidsMax", "100000", "limits"},
        {"/evidence/limits/enforcedBy/memory", "'cgroup-v1'", "cgroup v2"},
        {"/evidence/limits/enforcedBy/workspace", "'tmpfs'", "project quota"},
        {"/evidence/image", other_hash, "image"},
        {"/evidence/operationManifestHash", other_hash, "table of ops"},
        {"/evidence/denialReason", "'timeout'", "differ"},
        {"/evidence/extra", "1", "unknown field"},
        {"/grantHash", other_hash, "another grant"},
        {"/resultHash", other_hash, "result was altered"},
        {"/outputHash", other_hash, "outputs were altered"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(check(edited(cases[i][0], json("%s", cases[i][1]))), REASON_EVIDENCE_INVALID,
                     cases[i][2]);
    assert_ok(check(edited("/evidence/cleanup/cgroupKilled", json("true"))));
}

Test(report, only_production_needs_the_production_backend) {
    Sample staging = edited("/evidence/sandboxBackend", json("'linux-bwrap-dev'"));
    staging.grant.environment = ENVIRONMENT_STAGING;
    assert_ok(check(staging));
}

Test(report, only_the_supervisors_key_counts) {
    Sample genuine = sample();
    SigningKey workers = signing_key_generate(test_arena());
    assert_fails(check_signed_by(&genuine, &workers), REASON_EVIDENCE_INVALID, "");
}

Test(report, changes_must_be_ones_that_the_mode_allows) {
    assert_fails(check(sample_with("input/a")), REASON_EVIDENCE_INVALID, "may not change input/a");
    assert_fails(check(sample_with("output/../a")), REASON_EVIDENCE_INVALID, "");
    Sample output = sample(), log = sample_with("logs/a");
    output.grant.mode = log.grant.mode = SANDBOX_ARTIFACT_WRITE;
    assert_fails(check(output), REASON_EVIDENCE_INVALID, "may not change output/a");
    assert_ok(check(log));
    log.grant.op = OP_ARTIFACT_READ;
    assert_fails(check(log), REASON_EVIDENCE_INVALID, "may not change logs/a");
}

static Sample of_session(const char *path, SessionTerms *terms, SandboxMode mode) {
    Sample step = sample_with(path);
    step.grant.session = terms;
    step.grant.mode = mode;
    return step;
}

Test(report, changes_must_lie_in_the_ops_view) {
    ServerReach reach = {.name = "s", .shown = TEXTS("logs", "state"), .writable = TEXTS("state/own")};
    SessionTerms server = {.id = "s", .kind = SESSION_PROCESS, .server = &reach};
    SessionTerms plain = {"agent"}, agent = {"agent", .agent = true},
                 tools = {"agent", .agent = true, .own_tools = true};
    const struct {
        const char *path;
        SessionTerms *terms;
        SandboxMode mode;
        bool kept;
    } cases[] = {
        {"state/.agents", NULL, SANDBOX_WORKSPACE_WRITE, true},
        {"state/.agent", NULL, SANDBOX_WORKSPACE_WRITE, false},
        {"state/.agent/a", NULL, SANDBOX_WORKSPACE_WRITE, false},
        {"state/.agent/a", &plain, SANDBOX_WORKSPACE_WRITE, false},
        {"state/.agent/a", &agent, SANDBOX_READ_ONLY, true},
        {"state/.agent", &agent, SANDBOX_WORKSPACE_WRITE, false}, /* as a file */
        {"state/.agents", &agent, SANDBOX_WORKSPACE_WRITE, false},
        {"logs/a", &agent, SANDBOX_WORKSPACE_WRITE, false},
        {"state/a", &tools, SANDBOX_WORKSPACE_WRITE, true},
        {"state/a", &tools, SANDBOX_READ_ONLY, false},
        {"state/.agent/a", &tools, SANDBOX_READ_ONLY, true},
        {"state/own/a", &server, SANDBOX_WORKSPACE_WRITE, true},
        {"state/own/a", &server, SANDBOX_READ_ONLY, false},
        {"state/owner", &server, SANDBOX_WORKSPACE_WRITE, false},
        {"logs/a", &server, SANDBOX_WORKSPACE_WRITE, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Result verdict = check(of_session(cases[i].path, cases[i].terms, cases[i].mode));
        if (cases[i].kept)
            assert_ok(verdict);
        else
            assert_fails(verdict, REASON_EVIDENCE_INVALID, format("may not change %s", cases[i].path));
    }
}

static Sample with_unfinished(const char *reason, const char *path) {
    Sample left = sample();
    WorkspaceEntry log = {"logs/a", SOME_HASH, 4, WORKSPACE_MODE_FILE}, file = log;
    file.path = path;
    left.outputs = shape_write(test_arena(), &outputs_shape, &(Outputs){{&log, 1}, .unfinished = {&file, 1}});
    json_set_hash(left.report, "outputHash", hash_of(left.outputs));
    json_set_text(left.report, "reason", reason);
    json_set_text(json_get(left.report, "evidence"), "denialReason", reason);
    return left;
}

Test(report, unfinished_files_are_a_stopped_programs_own) {
    assert_ok(check(with_unfinished("timeout", "output/a")));
    assert_fails(check(with_unfinished("cancelled", "output/a")), REASON_EVIDENCE_INVALID, "only a stopped");
    assert_fails(check(with_unfinished("timeout", "input/a")), REASON_EVIDENCE_INVALID, "may not change");
}

Test(report, only_a_browser_that_is_not_closing_may_leave_its_sandbox) {
    Sample open = edited("/evidence/cleanup/processTreeReaped", json("false"));
    json_set_bool(json_get(open.report, "evidence"), "sessionOpen", true);
    assert_fails(check(open), REASON_EVIDENCE_INVALID, "cleanup");
    open.grant.session = &(SessionTerms){"default"};
    assert_ok(check(open));
    open.grant.session->closes = true;
    assert_fails(check(open), REASON_EVIDENCE_INVALID, "cleanup");
}
