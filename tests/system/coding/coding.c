/* The coding preset, unedited, does a coding agent's whole job. The steps are in tests/support/coding.c. */
#include "tests/support/coding.h"

Test(coding, an_agent_mends_a_real_package_over_mcp_with_one_approval_and_no_violation) {
    Coder coder = coder_prepare();
    coder_work(&coder, true);
    cr_assert_eq(coder.approvals, 1);
    Json *events = stack_events(coder.stack, NULL);
    cr_assert_gt(count_matches(events, "{'type':'network.allowed'}"), 0);
    cr_assert_eq(count_matches(events, "{'type':'network.denied'}"), 0);
    cr_assert_eq(count_matches(events, "{'type':'capability.denied'}"), 0);
    cr_assert(!file_exists(format("%s/.git", coder.project)), "the agent's repository reached the host");
}
