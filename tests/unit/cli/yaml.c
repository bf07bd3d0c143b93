#include "cli/import/yaml.h"

#include "tests/support/check.h"

#include <string.h>

static const char *as_json(const char *yaml) {
    Json *value = NULL;
    assert_ok(yaml_parse(test_arena(), bytes_of(yaml), &value));
    return shown(value);
}

static Result reading(const char *yaml) {
    Json *value = NULL;
    return yaml_parse(test_arena(), bytes_of(yaml), &value);
}

Test(yaml, scalars_follow_the_core_schema_and_keep_their_digits) {
    cr_assert_str_eq(
        as_json("[no, On, 2024-01-01, 1_000, 12:30, '7', !!str 7, 1.2.3, .inf, 0x, 1e, -, .]"),
        quoted("['no','On','2024-01-01','1_000','12:30','7','7','1.2.3','.inf','0x','1e','-','.']"));
    cr_assert_str_eq(
        as_json("[19.990, 123456789012345678901234567890, +1, 007, -.5, 2., 1E+3, 0x1F, 0o17, !!int '3']"),
        "[19.990,123456789012345678901234567890,1,7,-0.5,2,1E+3,31,15,3]");
    cr_assert_str_eq(
        as_json("200: True\r\n1.10: FALSE\r\nnull: ~\r\nempty:\r\ntext: |\r\n  a\r\n  b\r\n---\r\n"),
        quoted("{'200':true,'1.10':false,'null':null,'empty':null,'text':'a\\nb\\n'}"));
}

Test(yaml, own_keys_win_over_merged_ones_and_earlier_merges_over_later) {
    cr_assert_str_eq(as_json("- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {<<: [*a, *b], x: 3, '<<': 4}"),
                     quoted("[{'x':1,'y':1},{'y':2,'z':2},{'x':3,'<<':4,'y':1,'z':2}]"));
}

Test(yaml, a_mistake_is_named_with_its_place) {
    const char *const cases[][2] = {
        {"a: 1\na: 2", "line 2, column 1: the key \"a\" is repeated"},
        {"a: &loop [*loop]", "line 1, column 11: this alias names no anchor"},
        {"[a]: 1", "line 1, column 1: a key must be text"},
        {"<<: 3", "<< takes a mapping"},
        {"a: 1\n---\nb: 2", "line 3, column 1: a second document"},
        {"a: [1\nb: 2", "line 2"},
        {"a: \xff", "byte 3"},
        {"# nothing", "it is empty"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(reading(cases[i][0]), REASON_INVALID_REQUEST, cases[i][1]);
}

static const char *doubled(int times, const char *line) {
    const char *text = "- &a0 x\n";
    for (int i = 0; i < times; i++)
        text = format("%s- &a%d %s\n", text, i + 1, with_each_replaced(line, "*", format("*a%d", i)));
    return text;
}

Test(yaml, aliases_cannot_make_a_document_vast_or_deep) {
    assert_ok(reading(doubled(16, "[*, *]")));
    assert_fails(reading(doubled(60, "[*, *]")), REASON_TOO_LARGE, "aliases expand to more than 64 MiB");
    assert_ok(reading(doubled(JSON_GIVEN_DEPTH_MAX - 1, "[*]")));
    assert_fails(reading(doubled(JSON_GIVEN_DEPTH_MAX, "[*]")), REASON_TOO_LARGE,
                 "nested more than 128 deep");
    assert_fails(reading(memset(format("%100000s", ""), '[', 100000)), REASON_TOO_LARGE, "nested");
}

static Json *random_value(Random *random, int depth) {
    static const char *const scalars[] = {"null", "true", "-0.10",      "1e400",
                                          "'no'", "'1'",  "'a: b\\n#'", "''"};
    size_t kind = random_below(random, depth ? 3 : 1);
    if (kind == 0)
        return json("%s", scalars[random_below(random, COUNT(scalars))]);
    Json *container = json(kind == 1 ? "[]" : "{}");
    for (size_t i = random_below(random, 4); i > 0; i--)
        if (kind == 1)
            json_append(container, random_value(random, depth - 1));
        else
            json_set(container, format("%zu", i), random_value(random, depth - 1));
    return container;
}

Test(yaml, json_is_read_as_itself) {
    Random random = {7};
    for (int round = 0; round < 300; round++) {
        const Json *value = random_value(&random, 4);
        cr_assert_str_eq(as_json(json_pretty(test_arena(), value).data), shown(value));
    }
}
