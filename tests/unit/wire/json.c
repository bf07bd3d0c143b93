#include "lib/base/json_plain.h"
#include "lib/wire/canonical.h"
#include "tests/support/command.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

static Result parse(const char *text) {
    Json *value;
    return json_parse(test_arena(), bytes_of(text), &value);
}

static Texts vector_files(const char *folder) {
    Texts names, paths = {0};
    assert_ok(directory_list_at(test_arena(), AT_FDCWD, vectors_path(folder), &names));
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], ".json"))
            PUSH(test_arena(), &paths, vectors_path(format("%s/%s", folder, names.items[i])));
    cr_assert_gt(paths.count, 0);
    return paths;
}

Test(json, accepts_the_published_valid_texts_but_for_repeated_keys) {
    Texts paths = vector_files("json-accept");
    for (size_t i = 0; i < paths.count; i++) {
        if (mentions(paths.items[i], "duplicated_key"))
            assert_fails(parse(read_file(paths.items[i])), REASON_INVALID_REQUEST, "duplicate key \"a\"");
        else
            assert_ok(parse(read_file(paths.items[i])));
    }
}

Test(canonical, matches_the_published_documents) {
    Texts paths = vector_files("jcs/input");
    for (size_t i = 0; i < paths.count; i++) {
        Json *value;
        Bytes text;
        assert_ok(json_parse(test_arena(), bytes_of(read_file(paths.items[i])), &value));
        assert_ok(canonical_json(test_arena(), value, NUMBERS_AS_DOUBLES, &text));
        cr_assert_str_eq(text.data,
                         read_file(vectors_path(format("jcs/output/%s", path_base(paths.items[i])))));
    }
}

static const char *written(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    return shown(json_new_double(test_arena(), number));
}

Test(canonical, matches_the_published_numbers) {
    size_t rows = 0;
    for (Bytes rest = bytes_of(read_file(vectors_path("jcs/numbers.csv"))), row;
         bytes_split(&rest, '\n', &row); rows++) {
        char *comma;
        uint64_t bits = strtoull(text_from(test_arena(), bytes_trim(row)), &comma, 16);
        cr_assert_str_eq(written(bits), comma + 1);
    }
    cr_assert_gt(rows, 0);
}

Test(canonical, writes_doubles_as_node_does) {
    skip_unless(path_search(test_arena(), "node"), "node");
    Random random = {3};
    Texts inputs = {0}, ours = {0};
    for (uint64_t i = 0; i < 6000; i++) {
        uint64_t bits = i < 2047 ? i << 52 : random_next(&random) >> (i % 10 ? 0 : 30);
        PUSH(test_arena(), &inputs, format("%016llx", (unsigned long long)bits));
        PUSH(test_arena(), &ours, written(bits));
    }
    const char *script = "process.stdout.write(fs.readFileSync(0,'utf8').split(' ')"
                         ".map(h=>JSON.stringify(Buffer.from(h,'hex').readDoubleBE())).join(' '))";
    Bytes rest = bytes_of(
        run_program(TEXTS("node", "-e", script), (Texts){0}, texts_join(test_arena(), inputs, " ")).out);
    for (size_t i = 0; i < ours.count; i++) {
        Bytes theirs = {0};
        cr_assert(bytes_split(&rest, ' ', &theirs) && bytes_is(theirs, ours.items[i]), "%s: %s, not %.*s",
                  inputs.items[i], ours.items[i], BYTES_FORMAT(theirs));
    }
}

Test(canonical, two_large_ids_keep_their_own_hashes) {
    Hash first, second;
    assert_ok(canonical_hash(json("[9007199254740993]"), NUMBERS_AS_WRITTEN, &first));
    assert_ok(canonical_hash(json("[9007199254740992]"), NUMBERS_AS_WRITTEN, &second));
    cr_assert_not(hash_equal(first, second));
    assert_fails(canonical_hash(json("[1e999]"), NUMBERS_AS_DOUBLES, &first), REASON_INVALID_REQUEST,
                 "1e999");
}

Test(json, numbers_keep_their_digits_and_compare_exactly) {
    cr_assert_str_eq(shown(json("[19.99, 10.10, 123456789012345678901234567890]")),
                     "[19.99,10.10,123456789012345678901234567890]");
    const Json *rising =
        json("[-1e30,-10.01,-10,-1e-30,0,1e-400,0.09,0.1,10000,10000.000000000000000001,1e400]");
    for (size_t i = 0; i < rising->count; i++)
        for (size_t j = 0; j < rising->count; j++)
            cr_assert_eq(json_compare_numbers(json_at(rising, i), json_at(rising, j)), (i > j) - (i < j));
    cr_assert(json_same(json("{'a':[1.50,-0,100],'b':1}"), json("{'b':1,'a':[15e-1,0.0,1E+2]}")));
    cr_assert_eq(json_int_or(json("-9223372036854775808"), 0), INT64_MIN);
    cr_assert_eq(json_int_or(json("1.20e1"), 0), 12);
    cr_assert_eq(json_int_or(json("9223372036854775808"), 7), 7);
    cr_assert_eq(json_int_or(json("0.5"), 7), 7);
}

Test(json, an_error_names_its_place_and_cause) {
    const char *cases[][2] = {
        {"{\n \"é\": 1,\n}", "line 3, column 1: JSON allows no comma"},
        {"{\"é\" 1}", "column 6: expected ':', but found '1'"},
        {"// note\n{}", "JSON has no comments"},
        {"{“a”:1}", "straight double quotes"},
        {"[\"\\ud800x\"]", "surrogate"},
        {"\"C:\\path\"", "backslash"},
        {"\"caf\xe9\"", "not UTF-8"},
        {"[1] 2", "the end of the JSON"},
        {"", "the JSON ends here"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(parse(cases[i][0]), REASON_INVALID_REQUEST, cases[i][1]);
}

Test(json, a_plain_stretch_ends_at_any_byte_that_needs_an_escape) {
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        for (size_t at = 0; at < 20; at++) {
            char text[] = "a !#[]~\x7f a !#[]~\x7f !#";
            text[at] = (char)byte;
            bool plain = byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
            cr_assert_eq(json_plain_end((Bytes){text, 20}, 0), plain ? 20 : at, "%d at %zu", byte, at);
        }
    }
}

Test(json, nesting_stops_at_its_limit) {
    char open[JSON_DEPTH_MAX + 2] = {0}, close[JSON_DEPTH_MAX + 2] = {0};
    memset(open, '[', JSON_DEPTH_MAX + 1);
    memset(close, ']', JSON_DEPTH_MAX + 1);
    assert_ok(parse(format("%s%s", open + 1, close + 1)));
    assert_fails(parse(format("%s%s", open, close)), REASON_TOO_LARGE, "144");
    char *bottomless = memset(NEW_ARRAY(test_arena(), char, MIB + 1), '[', MIB);
    Json *value = NULL;
    assert_fails(json_parse_within(test_arena(), bytes_of(bottomless), 1 << 30, &value), REASON_TOO_LARGE,
                 "144");
    assert_ok(json_parse_within(test_arena(), BYTES("[{}]"), 2, &value));
    assert_fails(json_parse_within(test_arena(), BYTES("[[{}]]"), 2, &value), REASON_TOO_LARGE, "2 deep");
}

Test(json, a_repeated_key_is_found_in_a_large_object) {
    Json *object = json_new_object(test_arena());
    for (int i = 0; i <= 100000; i++)
        json_add_member(object, bytes_of(format("k%d", i % 100000)), json_new_null(test_arena()));
    assert_fails(parse(shown(object)), REASON_INVALID_REQUEST, "duplicate key \"k0\"");
}

Test(json, pointers_follow_rfc_6901) {
    const Json *root = json("{'a/b':{'~':[1,{'':2}]}}");
    cr_assert_eq(int_at(root, "/a~1b/~0/1/"), 2);
    cr_assert_eq(json_find(root, ""), root);
    cr_assert(!json_find(root, "/a~1b/~0/01") && !json_find(root, "/a~1b/~") && !json_find(root, "a"));
}
