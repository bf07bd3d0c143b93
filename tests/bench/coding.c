/* The coding test's commands, over MCP and with no sandbox, in alternation. */
#include "tests/support/coding.h"
#include "tests/bench/support/measure.h"

enum { ROUNDS = 5 };

/* Of the steps that start with this. */
static double time_of(const Coder *coder, const char *command) {
    double ns = 0;
    for (size_t i = 0; i < coder->steps.count; i++)
        if (text_starts_with(coder->steps.items[i].command, command))
            ns += (double)coder->steps.items[i].ns;
    return ns;
}

Test(coding, commands) {
    Texts parts = TEXTS("", "npm install", "npm test", "git", "node server.js", "make", "python3 -m", "pip");
    Samples *ours = NEW_ARRAY(test_arena(), Samples, parts.count);
    Samples *theirs = NEW_ARRAY(test_arena(), Samples, parts.count);
    Coder coder = coder_prepare();
    for (size_t round = 0; round < 2 * bench_rounds(ROUNDS); round++) {
        bool sandboxed = round % 2;
        coder_work(&coder, sandboxed);
        for (size_t i = 0; i < parts.count; i++)
            samples_add(test_arena(), sandboxed ? &ours[i] : &theirs[i], time_of(&coder, parts.items[i]));
    }
    for (size_t i = 0; i < parts.count; i++)
        report_figure(
            &(Figure){i ? format("of that, %s", parts.items[i]) : "the coding test's commands, median",
                      UNIT_NANOSECONDS, samples_median(ours[i]), "no sandbox", samples_median(theirs[i]),
                      .at_most = i ? 0 : 1.5});
}
