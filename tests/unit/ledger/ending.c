#include "lib/ledger/ending.h"
#include "tests/support/check.h"

Test(ending, says_what_came_of_an_op_and_not_only_that_it_was_carried_out) {
    const char *const cases[][3] = {
        {"'status':'ok','exitCode':0", "succeeded", "ok"},
        {"'status':'ok','exitCode':1", "failed", "exited 1"},
        {"'status':'ok','exitCode':139", "failed", "crashed (SIGSEGV)"},
        {"'status':'ok','exitCode':143", "failed", "exited 143"},
        {"'status':'ok','httpStatus':299", "succeeded", "ok"},
        {"'status':'ok','httpStatus':399", "succeeded", "vendor answered 399"},
        {"'status':'ok','httpStatus':400", "failed", "vendor answered 400"},
        {"'status':'failed','reason':'vendor_error','httpStatus':500", "failed", "vendor answered 500"},
        {"'status':'failed','reason':'vendor_error','httpStatus':200", "failed", "failed"},
        {"'status':'timeout','reason':'timeout','exitCode':137", "failed", "timed out"},
        {"'status':'cancelled','reason':'cancelled','exitCode':137", "cancelled", "cancelled"},
        {"'status':'denied','reason':'policy_denied'", "denied", "denied"},
        {"'status':'failed','reason':'outcome_unknown','httpStatus':500", "unknown", "outcome unknown"},
        {"'status':'failed','reason':'outcome_unknown','resolution':{'outcome':'happened'}", "succeeded",
         "resolved: it happened"},
        {"'status':'failed','reason':'outcome_unknown','resolution':{'outcome':'did_not_happen'}", "failed",
         "resolved: it did not happen"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_json(ending_of_record(test_arena(), json("{%s}", cases[i][0])), "{'kind':'%s','text':'%s'}",
                    cases[i][1], cases[i][2]);
    cr_assert_null(ending_of_record(test_arena(), json("{'opId':'op_1'}")));
}
