#include "policy/comparison.h"

#include <string.h>

static const Shape comparison_shape = SHAPE(
    Comparison, {JSON_FIELD("equals", Comparison, equals), .help = "Exactly this value."},
    {JSON_FIELD("oneOf", Comparison, one_of), .help = "A list of values."},
    {JSON_FIELD("glob", Comparison, glob), .help = "A glob, or a list of them, for the whole text."},
    {JSON_FIELD("pattern", Comparison, pattern_source), .help = "A regular expression, found anywhere."},
    {JSON_FIELD("gt", Comparison, gt), .help = "A number greater than this."},
    {JSON_FIELD("gte", Comparison, gte), .help = "A number of at least this."},
    {JSON_FIELD("lt", Comparison, lt), .help = "A number less than this."},
    {JSON_FIELD("lte", Comparison, lte), .help = "A number of at most this."},
    {JSON_FIELD("present", Comparison, present), .help = "Whether the value is given at all."});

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
        const char *glob = spelling_compose_text(arena, json_text(*culprit));
        if (!glob)
            return fail(REASON_INVALID_REQUEST, "write a string, or a list of strings");
        if (strlen(glob) > PATTERN_BYTES_MAX - 8)
            return fail(REASON_TOO_LARGE, "a name or glob may have %d bytes", PATTERN_BYTES_MAX - 8);
        PUSH(arena, &test->globs, glob);
    }
    return ok();
}

/* The value with each of its strings and names composed. */
static Json *composed(Arena *arena, Json *value) {
    if (json_type(value) == JSON_STRING && spelling_may_vary(value->text))
        return json_new_bytes(arena, spelling_compose(arena, value->text));
    if (json_count(value) == 0)
        return value;
    bool object = json_type(value) == JSON_OBJECT;
    Json *copy = object ? json_new_object(arena) : json_new_array(arena);
    for (size_t i = 0; i < json_count(value); i++) {
        Json *member = composed(arena, json_at(value, i));
        if (object)
            json_add_member(copy, spelling_compose(arena, value->items[i].key), member);
        else
            json_append(copy, member);
    }
    return copy;
}

Result comparison_compile(Arena *arena, const Json *json, bool globs, Comparison *test,
                          const Json **culprit) {
    *test = (Comparison){0};
    *culprit = json;
    if (json_type(json) != JSON_OBJECT) {
        Json **part = json_type(json) == JSON_ARRAY ? &test->one_of : &test->equals;
        *(globs ? &test->glob : part) = globs ? (Json *)json : composed(arena, (Json *)json);
        return compile_globs(arena, test, culprit);
    }
    if (json_count(json) == 0)
        return fail(REASON_INVALID_REQUEST,
                    "give a test: equals, oneOf, glob, pattern, gt, gte, lt, lte or present");
    TRY(shape_decode_at(arena, &comparison_shape, json, NULL, test, culprit));
    test->equals = composed(arena, json_get(json, "equals")); /* null is a value here */
    TRY(expect_type("oneOf", test->one_of, JSON_ARRAY, culprit));
    test->one_of = composed(arena, test->one_of);
    TRY(expect_type("pattern", test->pattern_source, JSON_STRING, culprit));
    TRY(expect_type("present", test->present, JSON_BOOL, culprit));
    static const char *const bounds[] = {"gt", "gte", "lt", "lte"};
    for (size_t i = 0; i < COUNT(bounds); i++)
        TRY(expect_type(bounds[i], json_get(json, bounds[i]), JSON_NUMBER, culprit));
    TRY(compile_globs(arena, test, culprit));
    *culprit = test->pattern_source;
    if (!test->pattern_source)
        return ok();
    return pattern_compile(arena, spelling_compose(arena, json_bytes(test->pattern_source)), &test->pattern);
}

static Truth both(Truth left, Truth right) {
    return left < right ? left : right;
}

Truth comparison_find_member(const Json *object, Bytes name, int64_t *steps_left, const Json **member) {
    *member = NULL;
    for (size_t i = 0; i < json_count(object); i++) {
        Truth named = spelling_equals(name, object->items[i].key, steps_left);
        if (named == TRUTH_MAYBE || (named == TRUTH_YES && *member))
            return TRUTH_MAYBE;
        if (named == TRUTH_YES)
            *member = json_at(object, i);
    }
    return *member ? TRUTH_YES : TRUTH_NO;
}

/* As json_same(), in any spelling. */
static Truth judge_same(const Json *wanted, const Json *value, int64_t *steps_left) {
    if (json_type(wanted) != json_type(value) || json_count(wanted) != json_count(value))
        return TRUTH_NO;
    if (json_type(wanted) == JSON_STRING)
        return spelling_equals(wanted->text, value->text, steps_left);
    if (json_count(wanted) == 0)
        return json_same(wanted, value) ? TRUTH_YES : TRUTH_NO;
    Truth truth = TRUTH_YES;
    for (size_t i = 0; i < json_count(wanted) && truth != TRUTH_NO; i++) {
        const Json *member = json_at(value, i);
        Truth found = json_type(wanted) == JSON_OBJECT
                          ? comparison_find_member(value, wanted->items[i].key, steps_left, &member)
                          : TRUTH_YES;
        truth = both(truth, found == TRUTH_YES ? judge_same(json_at(wanted, i), member, steps_left) : found);
    }
    return truth;
}

static Truth judge_equal(const Json *wanted, const Json *value, int64_t *steps_left) {
    return json_type(wanted) == json_type(value) ? judge_same(wanted, value, steps_left) : TRUTH_MAYBE;
}

static Truth judge_choices(const Json *choices, const Json *value, int64_t *steps_left) {
    bool comparable = json_count(choices) == 0, doubtful = false;
    bool varies = json_type(value) == JSON_STRING && spelling_may_vary(value->text);
    AUTO_ARENA Arena *arena = varies ? arena_new() : NULL;
    Spelling text = varies ? spelling_of(arena, value->text, steps_left)
                           : (Spelling){json_bytes(value), json_bytes(value)};
    for (size_t i = 0; i < json_count(choices); i++) {
        const Json *choice = json_at(choices, i);
        if (json_type(choice) != json_type(value))
            continue;
        Truth truth = json_type(value) == JSON_STRING ? spelling_is(text, choice->text)
                                                      : judge_same(choice, value, steps_left);
        if (truth == TRUTH_YES)
            return TRUTH_YES;
        comparable = true;
        doubtful |= truth == TRUTH_MAYBE;
    }
    return comparable && !doubtful ? TRUTH_NO : TRUTH_MAYBE;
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

static Truth judge_one_spelling(const Comparison *test, Bytes text, int64_t *steps_left) {
    bool fits = !test->glob;
    for (size_t i = 0; i < test->globs.count && !fits; i++)
        fits = glob_matches(test->globs.items[i], text);
    if (!fits)
        return TRUTH_NO;
    return test->pattern ? pattern_search(test->pattern, text, steps_left) : TRUTH_YES;
}

/* The composed form decides. But a program gets the text as written, and finds the option -c in "-c" and an
 * accent, so what fits only as written is in doubt. */
Truth comparison_judge_text(const Comparison *test, Spelling text, int64_t *steps_left) {
    if (!text.composed.data)
        return TRUTH_MAYBE;
    Truth truth = judge_one_spelling(test, text.composed, steps_left);
    if (!spelling_differs(text) || (truth == TRUTH_YES && !text.misleading))
        return truth;
    return judge_one_spelling(test, text.written, steps_left) == truth ? truth : TRUTH_MAYBE;
}

static Truth judge_text(const Comparison *test, const Json *value, int64_t *steps_left) {
    if (json_type(value) != JSON_STRING)
        return TRUTH_MAYBE;
    if (!spelling_may_vary(value->text))
        return judge_one_spelling(test, value->text, steps_left);
    AUTO_ARENA Arena *arena = arena_new();
    return comparison_judge_text(test, spelling_of(arena, value->text, steps_left), steps_left);
}

static bool has_range(const Comparison *test) {
    return test->gt || test->gte || test->lt || test->lte;
}

Truth comparison_judge(const Comparison *test, const Json *value, int64_t *steps_left) {
    if (test->present && json_truth(test->present) != (value != NULL))
        return TRUTH_NO;
    Truth truth = TRUTH_YES;
    if (test->equals)
        truth = judge_equal(test->equals, value, steps_left);
    if (test->one_of)
        truth = both(truth, judge_choices(test->one_of, value, steps_left));
    if (has_range(test))
        truth = both(truth, judge_range(test, value));
    if ((test->glob || test->pattern) && truth != TRUTH_NO)
        truth = both(truth, judge_text(test, value, steps_left));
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
