#include "gateway/frame/shares.h"

#include "tests/support/check.h"

static int64_t take_all(Shares *shares, const char *org) {
    int64_t taken = 0;
    for (; succeeded(shares_check(shares, org, "things")); taken++)
        shares_take(shares, org);
    return taken;
}

static void give_back(Shares *shares, const char *org, int64_t count) {
    while (count-- > 0)
        shares_return(shares, org);
}

Test(shares, each_org_that_pushes_gets_four_fifths_of_what_is_left) {
    Shares shares = {.limit = 125};
    const char *const orgs[] = {"a", "b", "c", "d"};
    const int64_t parts[] = {100, 20, 4, 1};
    for (size_t i = 0; i < COUNT(orgs); i++) {
        cr_assert_eq(take_all(&shares, orgs[i]), parts[i]);
        assert_fails(shares_check(&shares, orgs[i], "things"),
                     i < 3 ? REASON_RATE_LIMITED : REASON_OVERLOADED, "things");
    }
    give_back(&shares, "a", parts[0]);
    assert_ok(shares_check(&shares, "b", "things"));
    for (size_t i = 1; i < COUNT(orgs); i++)
        give_back(&shares, orgs[i], parts[i]);
    cr_assert(shares.held == 0 && !shares.holders);
}

Test(shares, one_org_never_takes_the_last_place_from_another) {
    for (int64_t limit = 5; limit < 200; limit++) {
        Shares shares = {.limit = limit};
        int64_t taken = take_all(&shares, "loud");
        assert_ok(shares_check(&shares, "quiet", "things"));
        give_back(&shares, "loud", taken);
    }
}
