#include "lib/base/flags.h"

#include "tests/support/check.h"

#include <stdlib.h>

typedef struct {
    bool follow;
    Texts in;
    int64_t body_max;
    int64_t wait_ms;
} Options;

static const Flag flags[] = {
    {"follow", FLAG_SWITCH, offsetof(Options, follow)},
    {"in", FLAG_TEXTS, offsetof(Options, in)},
    {"body-max", FLAG_NUMBER, offsetof(Options, body_max), .required = true},
    {"wait", FLAG_DURATION, offsetof(Options, wait_ms), .fallback = "2m"},
    {0},
};

static Result parse(Texts line, Options *options, Arguments *arguments) {
    *options = (Options){0};
    return flags_parse(test_arena(), line, &(FlagGroup){flags, options, true}, 1, arguments);
}

Test(flags, the_line_wins_over_variables_and_those_over_fallbacks) {
    Options options;
    Arguments arguments;
    setenv("CAPGATE_IN", "x,y", 1);
    setenv("CAPGATE_BODY_MAX", "8M", 1);
    assert_ok(parse(TEXTS("one", "--in=a,b", "--follow", "--in", "c", "--", "--help"), &options, &arguments));
    cr_assert(options.follow && options.body_max == 8 * MIB && options.wait_ms == 2 * MINUTE_MS);
    cr_assert_str_eq(texts_join(test_arena(), options.in, "|"), "a,b|c");
    cr_assert_str_eq(texts_join(test_arena(), arguments.words, "|"), "one|--help");
}

Test(flags, misuse_names_the_flag) {
    Options options;
    Arguments arguments;
    assert_fails(parse(TEXTS("--folow"), &options, &arguments), REASON_USAGE, "did you mean --follow?");
    assert_fails(parse(TEXTS("--follow"), &options, &arguments), REASON_USAGE, "--body-max is required");
    assert_fails(parse(TEXTS("--body-max"), &options, &arguments), REASON_USAGE, "needs a value");
    assert_fails(parse(TEXTS("--body-max=9999999999999G"), &options, &arguments), REASON_USAGE, "--body-max");
    assert_fails(parse(TEXTS("--wait=5"), &options, &arguments), REASON_USAGE,
                 "--wait: \"5\" is not a duration");
}
