#include "gateway/drivers/drivers.h"
#include "tests/support/check.h"

static Reason verdict_after(Violation *refused, size_t count) {
    Report report = {.violations = {refused, count}, .evidence.session_open = true};
    Outcome outcome = {.verdict = fail(REASON_NAVIGATION_FAILED, "The page did not load."),
                       .result = json("{'violations':[]}")};
    browser_step_driver.describe(test_arena(), &(Grant){.session = &(SessionTerms){0}}, &report, &outcome);
    cr_assert_eq(json_count(json_get(outcome.result, "violations")), count);
    return outcome.verdict.reason;
}

Test(browser, a_connection_opened_ahead_of_need_is_not_why_a_page_failed) {
    Violation refused[] = {{VIOLATION_NETWORK, "search.example:443", "network_not_allowed", "Not listed."},
                           {VIOLATION_NETWORK, "shop.example:443", "address_not_allowed", "Private."}};
    cr_assert_eq(verdict_after(refused, 1), REASON_NAVIGATION_FAILED);
    cr_assert_eq(verdict_after(refused, 2), REASON_ADDRESS_NOT_ALLOWED);
}
