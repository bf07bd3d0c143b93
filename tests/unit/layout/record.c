/* docs/security.md and docs/auditing.md name a test for each claim, and the second also the code. A renamed
 * or deleted one must not leave a claim bare. */
#include "tests/support/command.h"

#include <regex.h>

enum { READING_LINES_MAX = 5000 };

typedef struct {
    const char *part[5]; /* the whole match, and then each group */
} Match;
typedef LIST(Match) Matches;

static Matches matches_in(const char *text, const char *pattern) {
    regex_t compiled;
    cr_assert_eq(regcomp(&compiled, pattern, REG_EXTENDED), 0);
    Matches matches = {0};
    Match match = {0};
    regmatch_t found[COUNT(match.part)];
    for (const char *at = text; regexec(&compiled, at, COUNT(found), found, 0) == 0; at += found[0].rm_eo) {
        for (size_t i = 0; i <= compiled.re_nsub; i++)
            match.part[i] = format("%.*s", found[i].rm_eo - found[i].rm_so, at + found[i].rm_so);
        PUSH(test_arena(), &matches, match);
    }
    regfree(&compiled);
    return matches;
}

Test(record, every_test_that_it_names_exists) {
    Texts pages = TEXTS("docs/security.md", "docs/auditing.md");
    for (size_t page = 0; page < pages.count; page++) {
        Matches cited = matches_in(read_file(source_path(pages.items[page])),
                                   "`([a-z]+)-([a-z]+):([a-z_]+)/([a-z_0-9]*)\\*?`");
        cr_assert_gt(cited.count, 30);
        for (size_t i = 0; i < cited.count; i++) {
            const char **part = cited.items[i].part;
            const char *test = format("Test\\(%s,\\s+%s", part[3], *part[4] ? format("%s\\b", part[4]) : "");
            cr_expect_eq(
                run("grep", "-rqzE", test, source_path(format("tests/%s/%s", part[1], part[2]))).exit_code, 0,
                "there is no %s", part[0]);
        }
    }
}

Test(record, every_function_that_it_names_is_defined_where_it_says) {
    Matches cited =
        matches_in(read_file(source_path("docs/auditing.md")), "`([a-z_]+)\\(\\)` in `([a-z_/]+\\.c)`");
    cr_assert_gt(cited.count, 20);
    for (size_t i = 0; i < cited.count; i++) {
        const char **part = cited.items[i].part;
        cr_expect_eq(
            run("grep", "-qE", format("^[A-Za-z].*[ *]%s\\(", part[1]), source_path(part[2])).exit_code, 0,
            "there is no %s", part[0]);
    }
}

Test(record, the_reading_order_can_be_read_in_a_day) {
    const char *section = strstr(read_file(source_path("docs/auditing.md")), "## Reading order");
    cr_assert_not_null(section);
    const char *end = strstr(section, "\n## ");
    cr_assert_not_null(end);
    Matches files = matches_in(format("%.*s", (int)(end - section), section), "`([a-z_/]+\\.[ch])`");
    size_t lines = 0;
    for (size_t i = 0; i < files.count; i++)
        for (const char *at = read_file(source_path(files.items[i].part[1])); *at; at++)
            lines += *at == '\n';
    cr_assert_gt(files.count, 20);
    cr_assert_leq(lines, READING_LINES_MAX, "the reading order has %zu lines", lines);
}
