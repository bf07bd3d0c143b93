/* A step on an open session, from the agent and back, beside Playwright's with a screenshot. */
#include "lib/wire/browser.h"
#include "tests/bench/support/measure.h"
#include "tests/support/shop.h"

#include <stdlib.h>

enum { WARM_UP = 2 };

static const char *installed_chromium(void) {
    Texts programs = browser_programs(test_arena(), (TextPairs){0});
    size_t first = 0;
    while (!file_exists(programs.items[first]))
        first++;
    return programs.items[first];
}

Test(browser, steps) {
    if (!path_search(test_arena(), "node") ||
        !file_exists(source_path("tests/node/node_modules/playwright-core"))) {
        report_skipped("a browser step", "node, and `npm ci` in tests/node");
        return;
    }
    Shop *shop = shop_enter(NULL, NULL, NULL);
    const char *url = format("%s/order", shop->site);
    const TextPair steps[] = {{"navigate", format(",'url':'%s'", url)},
                              {"click", ",'selector':'[name=gift]'"},
                              {"type", ",'selector':'[name=name]','text':'Ana'"},
                              {"read", ""}};
    Background *peer = background_start(
        TEXTS("node", source_path("tests/bench/peers/playwright.mjs"), installed_chromium(), url),
        (Texts){0});
    for (size_t i = 0; i < COUNT(steps); i++) {
        Samples ours = {0}, theirs = {0};
        for (size_t round = 0; round < WARM_UP + bench_rounds(60); round++) {
            int64_t start = monotonic_ns();
            assert_json(shop_step(shop, "'action':'%s'%s", steps[i].key, steps[i].value), "{'status':'ok'}");
            int64_t took = monotonic_ns() - start;
            background_send(peer, steps[i].key);
            double peer_took = strtod(background_line(peer), NULL);
            if (round < WARM_UP)
                continue;
            samples_add(test_arena(), &ours, took);
            samples_add(test_arena(), &theirs, peer_took);
        }
        report_figure(&(Figure){format("a browser step, %s, median", steps[i].key), UNIT_NANOSECONDS,
                                samples_median(ours), "Playwright with a screenshot", samples_median(theirs),
                                .at_most = 2});
    }
    assert_exit(background_finish(peer, 0), 0);
    assert_json(shop_step(shop, "'action':'close'"), "{'status':'ok'}");
}
