/* argv[0] in the workspace: when the ceiling takes it, what rules make of it, and the advice otherwise. */
#include "policy/advice.h"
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

Test(built, a_bare_name_or_a_path_from_the_working_folder_has_one_meaning) {
    static const char *const cases[][4] = {
        {"git", "/workspace", "development", "/usr/bin/git"},
        {"git", "/workspace", "production", "/usr/bin/git"},
        {"id", "/workspace/state", "development"},
        {"/bin/git", "/workspace", "development"},
        {"./git", "/workspace/state", "development", "/workspace/state/git"},
        {"./git", "/workspace/state", "production"},
        {"build/a", "/workspace/output", "development", "/workspace/output/build/a"},
        {"output/build/a", "/workspace", "development", "/workspace/output/build/a"},
        {"output/build/a", "/workspace/state", "development"},
        {"./a", "/workspace/output", "development"},
        {"../../usr/bin/id", "/workspace/state", "development"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *meant =
            program_meant(test_arena(), start_of("/a", cases[i][2]).manifest, cases[i][0], cases[i][1]);
        cr_assert(cases[i][3] ? text_equal(meant, cases[i][3]) : !meant, "case %zu", i);
    }
}

Test(built, among_many_programs_the_advice_is_whole_and_lists_none) {
    const char *programs = "'/usr/bin/python3'";
    for (int i = 0; i < 80; i++)
        programs = format("%s,'/usr/bin/program-%d'", programs, i);
    const Manifest *manifest = manifest_with(
        format("{'env':{'PATH':'/bin:/workspace/state/bin'},'allowedExecutables':[%s],'helperExecutables':['/"
               "bin/sh','/usr/bin/id','/workspace/state']}",
               programs));
    static const char *const cases[][2] = {
        {"python", "the nearest is /usr/bin/python3"},
        {"vitest", "such as /workspace/state/bin/vitest; or a person can add"},
        {"sh", "write a #! script under /workspace/state"},
        {"id", "only a helper"},
        {"zsh", "there is no shell"},
        {"python3 a.py", "its own entry of argv"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Result refusal = refuse_program(manifest, cases[i][0]);
        assert_mentions(refusal.message, cases[i][1]);
        cr_assert(!mentions(refusal.message, "program-") && !mentions(refusal.message, "..."));
    }
}
