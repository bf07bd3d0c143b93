#include "runner/workdir/filter.h"

#include "tests/support/check.h"

Test(filter, excludes_win_over_includes_and_those_over_the_defaults) {
    Filter filter = {TEXTS("docs/*.pem", "private"), TEXTS("private/", "/top", "./a/*.log")};
    Texts shared = TEXTS("a.csv", "environment", ".gitignore", "monkey", "docs/ca.pem", "b/top", "b/a/x.log");
    Texts hidden = TEXTS(".env", "a/.Env.local", "a/.GIT/hooks/x", "docs/more/ca.pem", "a/private/x", "top/x",
                         "a/x.log", format("a%s0123", CONFLICT_MARK));
    for (size_t i = 0; i < shared.count; i++)
        cr_assert(filter_shares(&filter, shared.items[i]), "%s", shared.items[i]);
    for (size_t i = 0; i < hidden.count; i++)
        cr_assert(!filter_shares(&filter, hidden.items[i]), "%s", hidden.items[i]);
}

Test(filter, a_pattern_holds_however_a_name_is_spelt) {
    Texts spellings = TEXTS("Geh\u00e4lter", "Geha\u0308lter", "GEH\u00c4LTER", "GEHA\u0308LTER");
    for (size_t i = 0; i < spellings.count; i++) {
        Filter filter = {.excludes = TEXTS(spellings.items[i])};
        for (size_t k = 0; k < spellings.count; k++)
            cr_assert_not(filter_shares(&filter, format("\xff/%s/a", spellings.items[k])), "%zu %zu", i, k);
        cr_assert(filter_shares(&filter, "\xff/Geh\u00f6lter/a"));
    }
}
