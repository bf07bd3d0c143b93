#include "lib/ledger/ending.h"
#include "lib/ledger/story.h"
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

/* A receipt's summary must come out as it did when the receipt was made, so a new event needs its row. */
Test(story, an_op_that_never_ran_has_the_status_that_its_last_event_is_named_for) {
    for (Reason reason = REASON_OK + 1; reason < REASON_COUNT; reason++) {
        const char *type = reason_event(reason), *expected = "failed";
        for (const char *const *word = (const char *const[]){"denied", "cancelled", "timeout", NULL}; *word;
             word++)
            if (text_ends_with(type, *word))
                expected = *word;
        Json *events = json("[{'type':'%s','opId':'op','resultHash':'x'}]", type);
        cr_expect_str_eq(text_at(op_story(test_arena(), events, "op"), "/status"), expected, "%s", type);
    }
}
