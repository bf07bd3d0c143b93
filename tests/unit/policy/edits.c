/* An edit is a read and a write. */
#include "tests/unit/policy/support.h"

static Facts edit_of(const char *path) {
    Facts facts = facts_of(format("{'op':'artifact_edit','args':{'path':'%s','edits':[{'old':'a','new':'bc'},"
                                  "{'old':'d','new':'ef'}]}}",
                                  path));
    facts.manifest = manifest_with("{'allowedOps':['artifact_edit']}");
    return facts;
}

Test(edits, a_rule_on_reads_or_on_writes_restricts_and_only_one_on_both_allows) {
    static const struct {
        const char *when;
        Truth truth;
    } cases[] = {
        {"{'op':'artifact_edit'}", TRUTH_YES},
        {"{'op':['artifact_read','artifact_write']}", TRUTH_YES},
        {"{'op':'artifact_read'}", TRUTH_MAYBE},
        {"{'op':'artifact_write','path':'output/a'}", TRUTH_MAYBE},
        {"{'op':'artifact_write','path':'output/b'}", TRUTH_NO},
        {"{'op':['artifact_list','exec_argv']}", TRUTH_NO},
        {"{'outputBytes':{'gt':3}}", TRUTH_YES},
        {"{'outputBytes':{'gt':4}}", TRUTH_NO},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_eq(truth_of(cases[i].when, edit_of("output/a")), cases[i].truth, "%s", cases[i].when);
    cr_assert_eq(
        truth_of("{'op':'artifact_edit'}", facts_of("{'op':'artifact_read','args':{'path':'output/a'}}")),
        TRUTH_NO);
    cr_assert_eq(decide(policy_of(ALLOW_ALL), edit_of("input/a")).reason, REASON_PATH_NOT_WRITABLE);
}

static Truth is_large(const char *new_text) {
    Facts facts = facts_of(format(
        "{'op':'artifact_edit','args':{'path':'output/a','edits':[{'old':'ab','new':'%s','all':true}]}}",
        new_text));
    facts.manifest = edit_of("output/a").manifest;
    return truth_of("{'outputBytes':{'gt':1000}}", facts);
}

Test(edits, the_size_of_one_that_lengthens_every_match_is_in_doubt) {
    cr_assert_eq(is_large("cde"), TRUTH_MAYBE);
    cr_assert_eq(is_large("cd"), TRUTH_NO);
}
