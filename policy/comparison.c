#include "policy/comparison.h"

#include <string.h>

static const Field comparison_fields[] = {
    {JSON_FIELD("equals", Comparison, equals), .help = "Exactly this value."},
    {JSON_FIELD("oneOf", Comparison, one_of), .help = "A list of values."},
    {JSON_FIELD("glob", Comparison, glob), .help = "A glob, or a list of them, for the whole text."},
    {JSON_FIELD("pattern", Comparison, pattern_source), .help = "A regular expression, found anywhere."},
    {JSON_FIELD("gt", Comparison, gt), .help = "A number greater than this."},
    {JSON_FIELD("gte", Comparison, gte), .help = "A number of at least this."},
    {JSON_FIELD("lt", Comparison, lt), .help = "A number less than this."},
    {JSON_FIELD("lte", Comparison, lte), .help = "A number of at most this."},
    {JSON_FIELD("present", Comparison, present), .help = "Whether the value is given at all."},
    {0},
};
static const Shape comparison_shape = {.size = sizeof(Comparison), .fields = comparison_fields};

static Result expect_type(const char *name, const Json *value, JsonType type, const Json **culprit) {
    if (!value || json_type(value) == type)
        return ok();
    *culprit = value;
    return fail(REASON_INVALID_REQUEST, "%s must be %s, not %s", name, json_type_name(type),
                json_type_name(json_type(value)));
}

static Result compile_globs(Arena *arena, Comparison *test, const Json **culprit) {
    bool several = json_type(test->glob) == JSON_ARRAY;
    for (size_t i = 0; test->glob && i < (several ? json_count(test->glob) : 1); i++) {
        *culprit = several ? json_at(test->glob, i) : test->glob;
        const char *glob = json_text(*culprit);
        if (!glob)
            return fail(REASON_INVALID_REQUEST, "write a string, or a list of strings");
        if (strlen(glob) > PATTERN_BYTES_MAX - 8)
            return fail(REASON_TOO_LARGE, "a name or glob may have %d bytes", PATTERN_BYTES_MAX - 8);
        PUSH(arena, &test->globs, glob);
    }
    return ok();
}

Result comparison_compile(Arena *arena, const Json *json, bool globs, Comparison *test,
                          const Json **culprit) {
    *test = (Comparison){0};
    *culprit = json;
    if (json_type(json) != JSON_OBJECT) {
        Json **part = json_type(json) == JSON_ARRAY ? &test->one_of : &test->equals;
        *(globs ? &test->glob : part) = (Json *)json;
        return compile_globs(arena, test, culprit);
    }
    if (json_count(json) == 0)
        return fail(REASON_INVALID_REQUEST,
                    "give a test: equals, oneOf, glob, pattern, gt, gte, lt, lte or present");
    TRY(shape_decode_at(arena, &comparison_shape, json, NULL, test, culprit));
    test->equals = json_get(json, "equals"); /* null is a value here */
    TRY(expect_type("oneOf", test->one_of, JSON_ARRAY, culprit));
    TRY(expect_type("pattern", test->pattern_source, JSON_STRING, culprit));
    TRY(expect_type("present", test->present, JSON_BOOL, culprit));
    static const char *const bounds[] = {"gt", "gte", "lt", "lte"};
    for (size_t i = 0; i < COUNT(bounds); i++)
        TRY(expect_type(bounds[i], json_get(json, bounds[i]), JSON_NUMBER, culprit));
    TRY(compile_globs(arena, test, culprit));
    *culprit = test->pattern_source;
    return test->pattern_source ? pattern_compile(arena, json_bytes(test->pattern_source), &test->pattern)
                                : ok();
}

static Truth judge_equal(const Json *wanted, const Json *value) {
    if (json_type(wanted) != json_type(value))
        return TRUTH_MAYBE;
    return json_same(wanted, value) ? TRUTH_YES : TRUTH_NO;
}

static Truth judge_choices(const Json *choices, const Json *value) {
    bool comparable = json_count(choices) == 0;
    for (size_t i = 0; i < json_count(choices); i++) {
        Truth truth = judge_equal(json_at(choices, i), value);
        if (truth == TRUTH_YES)
            return TRUTH_YES;
        comparable |= truth == TRUTH_NO;
    }
    return comparable ? TRUTH_NO : TRUTH_MAYBE;
}

static Truth judge_range(const Comparison *test, const Json *value) {
    if (json_type(value) != JSON_NUMBER)
        return TRUTH_MAYBE;
    bool inside = (!test->gt || json_compare_numbers(value, test->gt) > 0) &&
                  (!test->gte || json_compare_numbers(value, test->gte) >= 0) &&
                  (!test->lt || json_compare_numbers(value, test->lt) < 0) &&
                  (!test->lte || json_compare_numbers(value, test->lte) <= 0);
    return inside ? TRUTH_YES : TRUTH_NO;
}

static Truth judge_globs(Texts globs, const Json *value) {
    if (json_type(value) != JSON_STRING)
        return TRUTH_MAYBE;
    for (size_t i = 0; i < globs.count; i++)
        if (glob_matches(globs.items[i], value->text))
            return TRUTH_YES;
    return TRUTH_NO;
}

static Truth both(Truth left, Truth right) {
    return left < right ? left : right;
}

static bool has_range(const Comparison *test) {
    return test->gt || test->gte || test->lt || test->lte;
}

Truth comparison_judge(const Comparison *test, const Json *value, int64_t *steps_left) {
    if (test->present && json_truth(test->present) != (value != NULL))
        return TRUTH_NO;
    Truth truth = TRUTH_YES;
    if (test->equals)
        truth = judge_equal(test->equals, value);
    if (test->one_of)
        truth = both(truth, judge_choices(test->one_of, value));
    if (has_range(test))
        truth = both(truth, judge_range(test, value));
    if (test->glob)
        truth = both(truth, judge_globs(test->globs, value));
    if (test->pattern && truth != TRUTH_NO)
        truth = both(truth, json_type(value) == JSON_STRING
                                ? pattern_search(test->pattern, value->text, steps_left)
                                : TRUTH_MAYBE);
    return truth;
}

static bool crossed(const Json *low, const Json *high, bool inclusive) {
    return low && high && json_compare_numbers(low, high) >= (inclusive ? 1 : 0);
}

bool comparison_impossible(const Comparison *test) {
    bool of_text = test->glob || test->pattern;
    bool of_value = test->equals || test->one_of || of_text || has_range(test);
    int64_t steps = PATTERN_STEPS_MAX;
    return (test->one_of && json_count(test->one_of) == 0) || (test->glob && test->globs.count == 0) ||
           (of_text && has_range(test)) || (test->present && !json_truth(test->present) && of_value) ||
           (test->equals && comparison_judge(test, test->equals, &steps) != TRUTH_YES) ||
           crossed(test->gt, test->lt, false) || crossed(test->gt, test->lte, false) ||
           crossed(test->gte, test->lt, false) || crossed(test->gte, test->lte, true);
}
