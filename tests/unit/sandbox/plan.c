#include "sandbox/supervisor/plan.h"

#include "tests/support/check.h"

static Grant usual(void) {
    static const char *programs[] = {"/usr/bin/python3", "/usr/bin/cat"};
    return (Grant){.org = "acme",
                   .environment = ENVIRONMENT_STAGING,
                   .mode = SANDBOX_WORKSPACE_WRITE,
                   .allowed_executables = {programs, COUNT(programs)},
                   .limits = limits_default(test_arena())};
}

static Plan planned(Grant grant) {
    Plan plan;
    assert_ok(plan_make(test_arena(), &grant, &plan));
    return plan;
}

Test(plan, its_hash_follows_the_confinement_and_nothing_else) {
    Grant same = usual();
    same.org = "zenith";
    same.timeout_ms = 5;
    same.allowed_executables = TEXTS("/usr/bin/cat", "/usr/bin/python3", "/usr/bin/cat");
    cr_assert(hash_equal(planned(same).hash, planned(usual()).hash));

    Grant others[] = {usual(), usual(), usual(), usual(), usual(), usual()};
    others[1].mode = SANDBOX_READ_ONLY;
    others[2].helper_executables = TEXTS("/usr/bin/sh");
    others[3].runtime_paths = TEXTS("/opt/venv");
    others[4].image = hash_of(BYTES("image"));
    others[5].limits.pids_max++;
    for (size_t i = 0; i < COUNT(others); i++)
        for (size_t j = 0; j < i; j++)
            cr_assert(!hash_equal(planned(others[i]).hash, planned(others[j]).hash), "%zu and %zu", i, j);
}

Test(plan, names_each_namespace_and_tries_none) {
    const char *line = texts_join(test_arena(), texts_of(bwrap_arguments), " ");
    Texts parts = TEXTS("--unshare-user ", "--unshare-ipc ", "--unshare-pid ", "--unshare-net ",
                        "--unshare-uts ", "--unshare-cgroup ", "--cap-drop ALL", "--die-with-parent");
    for (size_t i = 0; i < parts.count; i++)
        assert_mentions(line, parts.items[i]);
    cr_assert(!mentions(line, "-try") && !mentions(line, "--unshare-all"));
}

Test(plan, runtime_paths_are_reduced_and_cannot_cover_the_sandbox) {
    Grant grant = usual();
    grant.runtime_paths = TEXTS("/opt/a/b", "/usr/local/x", "/opt/a-b", "/opt/a", "/device");
    cr_assert_str_eq(texts_join(test_arena(), planned(grant).runtime_paths, " "), "/device /opt/a /opt/a-b");
    Texts refused =
        TEXTS("/", "/etc", "/proc/1/root", "/dev", "/workspace/output", "/runtime", "/opt/../proc", "opt");
    for (size_t i = 0; i < refused.count; i++) {
        grant.runtime_paths = (Texts){&refused.items[i], 1};
        assert_fails(plan_make(test_arena(), &grant, &(Plan){0}), REASON_SANDBOX_UNAVAILABLE,
                     refused.items[i]);
    }
}

Test(plan, production_needs_an_image) {
    Grant grant = usual();
    grant.environment = ENVIRONMENT_PRODUCTION;
    assert_fails(plan_make(test_arena(), &grant, &(Plan){0}), REASON_GRANT_INVALID, "needs an image");
    grant.image = hash_of(BYTES("image"));
    planned(grant);
}
