/* argv[0] in the workspace: when the ceiling takes it, what rules make of it, and the advice otherwise. */
#include "tests/unit/policy/support.h"

#define HELPERS "'helperExecutables':['/usr/bin','/workspace/output/build','/workspace/state']"

static Facts start_of(const char *program, const char *environment) {
    Facts facts = facts_of(format("{'op':'exec_argv','args':{'argv':['%s']}}", program));
    facts.manifest = manifest_with(format("{'allowedExecutables':['/usr/bin/git','/usr/bin/make']," HELPERS
                                          ",'environment':'%s','image':'sha256:%064d'}",
                                          environment, 1));
    return facts;
}

static void assert_refused(const char *program, const char *environment, const char *advice) {
    Decision decision = decide(policy_of(ALLOW_ALL), start_of(program, environment));
    assert_decides(decision, EFFECT_DENY, RULE_MANIFEST);
    cr_assert_eq(decision.reason, REASON_EXECUTABLE_NOT_ALLOWED);
    assert_mentions(decision.message, advice);
}

Test(built, only_development_starts_a_program_beneath_a_listed_folder) {
    assert_decides(decide(policy_of(ALLOW_ALL), start_of("/workspace/output/build/a", "development")),
                   EFFECT_ALLOW, "all");
    assert_refused("/workspace/output/build/a", "staging", "only as a child");
    assert_refused("/workspace/output/build/a", "production", "only as a child");
    assert_refused("/workspace/output/builder", "development",
                   "add \"/workspace/output\" to helperExecutables");
    assert_refused("/workspace/state/../../usr/bin/id", "development",
                   "a file under /workspace/output/build, ");
    assert_refused("/usr/bin/id", "development", "one of: /usr/bin/git, /usr/bin/make");
}

Test(built, a_near_miss_is_told_the_path_to_write) {
    assert_refused("output/build/a", "development", "absolute path, /workspace/output/build/a");
    assert_refused("/workspace/outputs//build/a", "development", "absolute path, /workspace/output/build/a");
    assert_refused("./a.out", "development", "absolute path of a file under /workspace/output/build");
    assert_refused("make", "development", "one of: /usr/bin/make");
    assert_refused("make all", "development", "its own entry of argv");
    assert_refused("/bin/sh", "development", "there is no shell");
}

Test(built, a_test_of_its_name_is_in_doubt) {
    Facts built = start_of("/workspace/state/env/bin/python", "development");
    Facts listed = start_of("/usr/bin/make", "development");
    Texts tests = TEXTS("['/usr/bin/git']", "['**/kubectl']", "['/workspace/state/env/bin/python']",
                        "['/workspace/**']", "{'pattern':'git$'}");
    for (size_t i = 0; i < tests.count; i++) {
        const char *when = format("{'executable':%s}", tests.items[i]);
        cr_assert_eq(truth_of(when, built), TRUTH_MAYBE, "%s", when);
        cr_assert_eq(truth_of(when, listed), TRUTH_NO, "%s", when);
    }
    const Policy *policy =
        policy_of(ALLOW_ALL ",{'id':'no','effect':'deny','when':{'executable':'/usr/bin/git'}}");
    assert_decides(decide(policy, built), EFFECT_DENY, "no");
    assert_mentions(decide(policy, built).message, "could be any program");
    assert_decides(decide(policy, listed), EFFECT_ALLOW, "all");
}
