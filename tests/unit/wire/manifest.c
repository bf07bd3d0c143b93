#include "lib/wire/manifest.h"

#include "tests/support/check.h"

static Json *document_with(const char *fields) {
    Json *document = json("{'runnerVersion':'1.0.0','environment':'staging','eventSchemaVersion':'v1',"
                          "'maxRuntimeMs':1000,'maxOutputBytes':1000,'allowedOps':['exec_argv']}");
    set_members(document, json("{%s}", fields));
    return document;
}

Test(manifest, faults_name_the_field_and_the_fix) {
    static const char *const cases[][2] = {
        {"'allowedOp':[]", "did you mean \"allowedOps\""},
        {"'environment':'prod'", "production"},
        {"'allowedExecutables':['python3']",
         "allowedExecutables[0]: \"python3\" is refused; write the absolute path"},
        {"'allowedExecutables':['/usr/bin/*']", "list each path"},
        {"'allowedExecutables':['/usr/bin/../bin/a']", "\"..\""},
        {"'allowedExecutables':['/workspace/output/a']", "read-only root"},
        {"'helperExecutables':['/workspace']", "/workspace/output"},
        {"'helperExecutables':['/workspace/outputs/bin']", "/workspace/output"},
        {"'helperExecutables':['/workspace/output/../../usr']", "\"..\""},
        {"'helperExecutables':['/proc/self']", "read-only root"},
        {"'allowedExecutables':['/bin/bash']", "helperExecutables"},
        {"'allowedExecutables':['/usr/bin/env']", "helperExecutables"},
        {"'allowedExecutables':['/bin/zsh-5.9']", "helperExecutables"},
        {"'allowedDomains':['*.example']", "wildcards"},
        {"'allowedDomains':['https://a.example']", "only the host name"},
        {"'sandboxModes':['readonly']", "did you mean \"read-only\""},
        {"'sandboxModes':['danger-full-access']", "development only"},
        {"'networkPolicy':'full'", "development only"},
        {"'environment':'production'", "pinned image"},
        {"'env':{'HTTPS_PROXY':'a'}", "sets this itself"},
        {"'limits':{'pidMax':1}", "pidsMax"},
        {"'limits':{'cpuMax':'max'}", "number of CPUs"},
        {"'createdAt':'2030-01-01T01:00:00+01:00','expiresAt':'2030-01-01T00:00:00Z'", "not after createdAt"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(manifest_decode_draft(test_arena(), document_with(cases[i][0]), &(Manifest){0}, NULL),
                     REASON_INVALID_REQUEST, cases[i][1]);
    Manifest manifest;
    assert_ok(manifest_decode_draft(
        test_arena(),
        document_with("'allowedExecutables':['/usr/bin/sha256sum'],"
                      "'helperExecutables':['/bin/sh'],'limits':{'cpuMax':'50000 100000'}"),
        &manifest, NULL));
    cr_assert(manifest.limits.cpu_millis == 500 && manifest.limits.pids_max == 256);
}

Test(manifest, limits_left_out_are_the_documented_ones) {
    Manifest manifest;
    assert_ok(manifest_decode_draft(test_arena(), document_with("'limits':{}"), &manifest, NULL));
    Limits limits = manifest.limits;
    cr_assert(limits.memory_max_bytes == 2 * GIB && limits.pids_max == 256 && limits.cpu_millis == 1000);
    cr_assert(limits.workspace_output_max_bytes == GIB && limits.workspace_tmp_max_bytes == GIB);
    cr_assert(limits.workspace_logs_max_bytes == 64 * MIB && limits.workspace_files_max == 100000);
}

Test(manifest, opens_only_whole_and_under_a_trusted_key) {
    Arena *arena = test_arena();
    Json *document = document_with(
        "'org':'a','specialist':'b','createdAt':'2030-01-01T00:00:00Z','expiresAt':'2030-01-02T00:00:00Z'");
    Manifest manifest, opened;
    assert_fails(manifest_finish(arena, document, &manifest), REASON_INVALID_REQUEST, "policyHash");
    json_set_hash(document, "policyHash", hash_of(BYTES("policy")));
    json_set_hash(document, "toolsHash", hash_of(BYTES("tools")));
    assert_ok(manifest_finish(arena, document, &manifest));
    SigningKey key = signing_key_generate(arena), stranger = signing_key_generate(arena);
    PublicKeys trusted = {&key.public_key, 1};
    Envelope envelope = manifest_sign(arena, &key, &manifest);
    assert_ok(manifest_open(arena, &envelope, trusted, &opened));
    cr_assert(hash_equal(opened.manifest_hash, manifest.manifest_hash));
    envelope = manifest_sign(arena, &stranger, &manifest);
    assert_fails(manifest_open(arena, &envelope, trusted, &opened), REASON_SIGNATURE_INVALID, "");
    json_set_int(document, "maxRuntimeMs", 2000);
    envelope = manifest_sign(arena, &key, &manifest);
    assert_fails(manifest_open(arena, &envelope, trusted, &opened), REASON_HASH_MISMATCH, "manifestHash");
}
