/* The shell's work on text: finding lines, and replacing. */
#include "sandbox/shell/content.h"
#include "sandbox/shell/lines.h"
#include "sandbox/shell/replace.h"
#include "tests/support/check.h"

static Result edit(const char *text, const char *old_text, const char *new_text, bool all, Bytes *result) {
    Replacement replacement = {bytes_of(old_text), bytes_of(new_text), all};
    return replace_in_order(test_arena(), bytes_of(text), &replacement, 1, result);
}

Test(replace, keeps_every_byte_outside_the_match) {
    static const struct {
        const char *text, *old_text, *new_text, *wanted;
        bool all;
    } cases[] = {
        {"a b c", "b", "", "a  c"},
        {"a", "a", "", ""},
        {"aaaaa", "aa", "a", "aaa", true},
        {"x x", "x", "xx", "xx xx", true},
        {"\xef\xbb\xbfone\n", "one", "two", "\xef\xbb\xbftwo\n"},
        {"K\xf6ln;1\n", ";1", ";2", "K\xf6ln;2\n"},
        {"a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"},
        {"a\r\nb\r\n", "b", "b\nc", "a\r\nb\r\nc\r\n"},
        {"a\r\nb\r\n", "\nb", "", "a\r\n"},
        {"a\r\nb\r\n", "\r\n", "\n", "a\nb\n", true},
        {"a\r\nb\nc\n", "a\nb", "x\ny", "x\r\ny\nc\n"},
        {"a\r\nb\nc\n", "b\nc", "x\ny", "a\r\nx\ny\n"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Bytes result;
        assert_ok(edit(cases[i].text, cases[i].old_text, cases[i].new_text, cases[i].all, &result));
        cr_assert(bytes_is(result, cases[i].wanted), "case %zu: %.*s", i, BYTES_FORMAT(result));
    }
}

Test(replace, a_refusal_says_what_to_do) {
    static const char *const cases[][4] = {
        {"x\ny\nx\n", "x", "z", "at lines 1 and 3; add the text around it"},
        {"aaa", "aa", "b", "more than once"},
        {"", "a", "b", "read the file again"},
        {"a\n\tif x:\n\t\ty\n", "    if x:\n        y", "", "line 2 starts the same text with other spaces"},
        {"a\nb\nc\n", "b\nd", "", "its first line is at line 2"},
        {"K\xf6ln", "K\xc3\xb6ln", "Bonn", "plain ASCII"},
        {"K\xf6ln;1", "1", "M\xc3\xbcller", "mix two encodings"},
        {"\xff\xfex", "x", "y", "UTF-16"},
    };
    Bytes result;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(edit(cases[i][0], cases[i][1], cases[i][2], false, &result), REASON_INVALID_REQUEST,
                     cases[i][3]);
    const char *zeros = format("%09000d", 0);
    assert_fails(edit(zeros, "0", zeros, true, &result), REASON_TOO_LARGE, "the edited file");
}

Test(lines, a_span_is_what_counting_by_hand_gives) {
    Random random = {20};
    for (int round = 0; round < 300; round++) {
        size_t size = random_below(&random, round % 50 ? 40 : 200000);
        char *text = arena_alloc(test_arena(), size + 1, 1);
        for (size_t i = 0; i < size; i++)
            text[i] = "ab\r\n"[random_below(&random, 4)];
        Op op = {.start_line = 1 + (int64_t)random_below(&random, size / 3 + 2),
                 .line_count = (int64_t)random_below(&random, size / 8 + 2)};
        int64_t line = 1, before = 0, within = 0;
        for (size_t i = 0; i < size; line += text[i++] == '\n') {
            before += line < op.start_line;
            within += line >= op.start_line && (!op.line_count || line < op.start_line + op.line_count);
        }
        AUTO_CLOSE int fd = -1;
        LineSpan span;
        assert_ok(content_in_memory(&(Bytes){text, size}, 1, &fd));
        assert_ok(lines_locate(fd, (int64_t)size, &op, &span));
        cr_assert(span.start == before && span.end == before + within, "round %d", round);
        cr_assert_eq(span.total_lines, line - (size == 0 || text[size - 1] == '\n'), "round %d", round);
        cr_assert(within == 0 || span.first_line == op.start_line, "round %d", round);
    }
}
