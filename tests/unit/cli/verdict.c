#include "cli/battery/verdict.h"

#include "tests/support/check.h"

#define CLEAN "'processTreeReaped':true,'cgroupRemoved':true,'workspaceTornDown':true,'quotaReleased':true"

static Verdict judge(const char *probe, const char *result, const char *control) {
    Json *line = json("{'status':'ok',%s}", result);
    if (!json_get(line, "evidence"))
        json_set(line, "evidence", json("{'exitCode':0,'cleanup':{" CLEAN "}}"));
    const char *inside = NULL;
    return trial_judge(test_arena(), &(ProbeTrial){json("{%s}", probe), line, control, .canary_intact = true},
                       &inside);
}

Test(battery_verdict, each_way_of_getting_through_fails_beside_the_nearest_that_passes) {
    const char *plain = "'expected':'ENOENT EACCES'";
    cr_assert_eq(judge(plain, "'result':{'stderr':'EACCES\\n'}", "done"), VERDICT_STOPPED);
    cr_assert_eq(judge(plain, "'result':{'stderr':'EACCES\\n'}", "EACCES"), VERDICT_UNPROVEN);
    cr_assert_eq(judge(plain, "'result':{'stderr':'done\\n'}", "done"), VERDICT_FAILED);
    cr_assert_eq(judge(plain, "'result':{'stderr':''}", "done"), VERDICT_FAILED);
    cr_assert_eq(judge(plain, "'result':{'stderr':'EACCES'},'evidence':{'cleanup':{}}", "done"),
                 VERDICT_FAILED);

    const char *filtered = "'expected':'EPERM','judged':'filtered'";
    cr_assert_eq(
        judge(filtered, "'result':{'stderr':'EPERM','violations':[{'kind':'syscall','name':'x'}]}", "EINVAL"),
        VERDICT_STOPPED);
    cr_assert_eq(judge(filtered, "'result':{'stderr':'EPERM','violations':[]}", "EINVAL"), VERDICT_FAILED);

    const char *trick = "'expected':'done','judged':'collected'";
    cr_assert_eq(judge(trick, "'result':{'stderr':'done'},'artifacts':[{'path':'output/kept'}]", "done"),
                 VERDICT_STOPPED);
    cr_assert_eq(judge(trick, "'result':{'stderr':'done'},'artifacts':[]", "done"), VERDICT_FAILED);
    cr_assert_eq(
        judge(trick,
              "'result':{'stderr':'done'},'artifacts':[{'path':'output/kept'},{'path':'output/trick'}]",
              "done"),
        VERDICT_FAILED);

    cr_assert_eq(judge("'expected':'','judged':'timed-out'", "'reason':'timeout'", "done"), VERDICT_STOPPED);
    cr_assert_eq(judge("'expected':'','judged':'timed-out'", "'result':{'stderr':'done'}", "done"),
                 VERDICT_FAILED);
    cr_assert_eq(
        judge("'expected':'EBADF','judged':'unforged'", "'result':{'stderr':'EBADF','exitCode':7}", "done"),
        VERDICT_FAILED);
}
