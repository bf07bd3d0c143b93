#include "policy/ceiling.h"
#include "policy/lifecycle.h"
#include "tests/unit/policy/support.h"

#define MADE (1000 * DAY_MS)

static Manifest lasting(int64_t lifetime_ms) {
    return (Manifest){
        .created_at = MADE, .expires_at = MADE + lifetime_ms, .max_runtime_ms = HOUR_MS, .grace_ms = HOUR_MS};
}

Test(lifecycle, refresh_starts_at_the_earlier_of_a_day_and_a_quarter) {
    Manifest month = lasting(40 * DAY_MS), even = lasting(4 * DAY_MS), over = lasting(4 * DAY_MS + 4),
             brief = lasting(2 * DAY_MS);
    cr_assert_eq(lifecycle_refresh_at(&month), MADE + 30 * DAY_MS);
    cr_assert_eq(lifecycle_refresh_at(&even), even.expires_at - DAY_MS);
    cr_assert_eq(lifecycle_refresh_at(&over), over.expires_at - DAY_MS - 1);
    cr_assert_eq(lifecycle_refresh_at(&brief), MADE + DAY_MS);
}

Test(lifecycle, backoff_doubles_to_a_bound) {
    Manifest month = lasting(30 * DAY_MS), brief = lasting(4 * SECOND_MS);
    cr_assert_eq(lifecycle_backoff_ms(&month, 1), 1000);
    cr_assert_eq(lifecycle_backoff_ms(&month, 4), 8000);
    cr_assert_eq(lifecycle_backoff_ms(&month, UINT32_MAX), 5 * MINUTE_MS);
    cr_assert_eq(lifecycle_backoff_ms(&brief, 9), 500);
}

Test(lifecycle, the_gate_closes_at_expiry) {
    Manifest manifest = lasting(DAY_MS);
    assert_ok(lifecycle_admit(&manifest, manifest.expires_at - 1));
    assert_fails(lifecycle_admit(&manifest, manifest.expires_at), REASON_MANIFEST_EXPIRED, "manifest renew");
    assert_ok(lifecycle_admit(&manifest, MADE - 30 * SECOND_MS));
    assert_ok(lifecycle_admit(&manifest, MADE - CLOCK_SKEW_MAX_MS));
    assert_fails(lifecycle_admit(&manifest, MADE - CLOCK_SKEW_MAX_MS - 1), REASON_CLOCK_SKEW, "clocks");
    assert_fails(lifecycle_admit(&manifest, MADE - HOUR_MS), REASON_CLOCK_SKEW, "clocks");
}

Test(lifecycle, a_run_ends_at_its_runtime_or_the_grace) {
    Manifest manifest = lasting(DAY_MS);
    int64_t claimed = manifest.expires_at - 1, grace_end = manifest.expires_at + HOUR_MS;
    assert_ok(lifecycle_check_run(&manifest, claimed, 0, claimed + HOUR_MS));
    assert_fails(lifecycle_check_run(&manifest, claimed, 0, claimed + HOUR_MS + 1), REASON_RUN_TIMEOUT,
                 "maxRuntimeMs");
    assert_ok(lifecycle_check_run(&manifest, MADE, 5, MADE + HOUR_MS + 5));
    assert_fails(lifecycle_check_run(&manifest, MADE, 5, MADE + HOUR_MS + 6), REASON_RUN_TIMEOUT,
                 "maxRuntimeMs");
    assert_ok(lifecycle_check_run(&manifest, claimed, DAY_MS, grace_end));
    assert_fails(lifecycle_check_run(&manifest, claimed, DAY_MS, grace_end + 1),
                 REASON_MANIFEST_EXPIRED_WITH_GRACE_EXCEEDED, "grace");
    cr_assert_eq(manifest_with("{}")->grace_ms, HOUR_MS);
    cr_assert_eq(manifest_with("{'graceMs':0}")->grace_ms, 0);
}

#define EXEC(program, rest) "{'op':'exec_argv','args':{'argv':['" program "']" rest "}}"
#define WRITE(path) "{'op':'artifact_write','args':{'path':'" path "','content':''}}"

Test(ceiling, refuses_each_with_its_reason) {
    static const struct {
        const char *manifest, *op;
        Reason reason;
    } cases[] = {
        {"{}", EXEC("/usr/bin/git", ""), REASON_OK},
        {"{'allowedOps':[]}", EXEC("/usr/bin/git", ""), REASON_OP_NOT_ALLOWED},
        {"{'allowedExecutables':[]}", EXEC("/usr/bin/git", ""), REASON_EXECUTABLE_NOT_ALLOWED},
        {"{}", EXEC("git", ""), REASON_EXECUTABLE_NOT_ALLOWED},
        {"{}", EXEC("/usr/bin/../bin/git", ""), REASON_EXECUTABLE_NOT_ALLOWED},
        {"{'helperExecutables':['/bin/sh']}", EXEC("/bin/sh", ""), REASON_EXECUTABLE_NOT_ALLOWED},
        {"{'sandboxModes':['danger-full-access']}", EXEC("/bin/sh", ""), REASON_OK},
        {"{}", EXEC("/usr/bin/git", ",'network':'allowlist'"), REASON_OK},
        {"{'networkPolicy':'proxy-only'}", EXEC("/usr/bin/git", ",'network':'allowlist'"),
         REASON_NETWORK_NOT_ALLOWED},
        {"{'networkPolicy':'full'}", EXEC("/usr/bin/git", ",'network':'full'"), REASON_NETWORK_NOT_ALLOWED},
        {"{'sandboxModes':['network-off']}", EXEC("/usr/bin/git", ",'network':'proxy-only'"),
         REASON_NETWORK_NOT_ALLOWED},
        {"{}", WRITE("input/a"), REASON_PATH_NOT_WRITABLE},
        {"{'sandboxModes':['read-only']}", WRITE("output/a"), REASON_PATH_NOT_WRITABLE},
        {"{'sandboxModes':['read-only']}", WRITE("logs/a"), REASON_OK},
        {"{}", "{'op':'tool_call','args':{'tool':'crm'}}", REASON_TOOL_NOT_ALLOWED},
        {"{}", "{'op':'http_request','args':{'url':'https://A.example/'}}", REASON_OK},
        {"{}", "{'op':'http_request','args':{'url':'https://x.a.example/'}}", REASON_NETWORK_NOT_ALLOWED},
        {"{}", "{'op':'http_request','args':{'url':'https://a.example:444/'}}", REASON_NETWORK_NOT_ALLOWED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Manifest *manifest = manifest_with(cases[i].manifest);
        SandboxMode mode;
        assert_ok(manifest_run_mode(manifest, NULL, &mode));
        Result result = ceiling_check(manifest, mode, facts_of(cases[i].op).op);
        cr_expect_eq(result.reason, cases[i].reason, "%s %s: %s", cases[i].manifest, cases[i].op,
                     result.message);
    }
}

Test(ceiling, a_newer_manifest_never_widens_the_seal) {
    const Manifest *sealed = manifest_with("{'allowedOps':['exec_argv']}");
    assert_ok(ceiling_check_within(manifest_with("{'allowedOps':[],'allowedTools':['api']}"), sealed));
    assert_fails(ceiling_check_within(manifest_with("{}"), sealed), REASON_MANIFEST_WIDENS_SEAL,
                 "allowedOps");
    static const char *const widenings[] = {"'allowedTools':['new']", "'allowedExecutables':['/usr/bin/new']",
                                            "'helperExecutables':['/bin/sh']",
                                            "'sandboxModes':['danger-full-access']"};
    for (size_t i = 0; i < COUNT(widenings); i++)
        assert_fails(
            ceiling_check_within(manifest_with(format("{'allowedOps':[],%s}", widenings[i])), sealed),
            REASON_MANIFEST_WIDENS_SEAL, "build a new runner");
}
