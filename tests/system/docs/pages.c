/* Holds the manual to the product: its commands run, its links resolve, and the flags that it names exist. */
#include "tests/support/command.h"
#include "tests/support/manual.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

static Texts all_pages(void) {
    Texts names, pages = {0};
    assert_ok(directory_list_at(test_arena(), AT_FDCWD, source_path("docs"), &names));
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], ".md"))
            PUSH(test_arena(), &pages, source_path(format("docs/%s", names.items[i])));
    PUSH(test_arena(), &pages, source_path("README.md"));
    PUSH(test_arena(), &pages, source_path("examples/README.md"));
    return pages;
}

/* As GitHub makes it. */
static const char *anchor_of(Bytes heading) {
    char *anchor = NEW_ARRAY(test_arena(), char, heading.size + 1), *end = anchor;
    for (size_t i = strspn(heading.data, "# "); i < heading.size; i++) {
        unsigned char letter = (unsigned char)heading.data[i];
        if (isalnum(letter) || strchr(" -_", letter))
            *end++ = (char)(letter == ' ' ? '-' : tolower(letter));
    }
    return anchor;
}

static bool has_anchor(const char *page, const char *anchor) {
    bool fenced = false;
    Bytes rest = bytes_of(read_file(page));
    for (Bytes line; bytes_split(&rest, '\n', &line);) {
        fenced = fenced != bytes_starts_with(line, "```");
        if (!fenced && bytes_starts_with(line, "#") && text_equal(anchor_of(line), anchor))
            return true;
    }
    return false;
}

static bool resolves(const char *page, const char *link) {
    const char *anchor = strchr(link, '#'), *folder = path_directory(test_arena(), page);
    const char *target = anchor == link ? page : format("%s/%.*s", folder, (int)strcspn(link, "#"), link);
    return file_exists(target) && (!anchor || has_anchor(target, anchor + 1));
}

Test(pages, every_link_resolves) {
    Texts pages = all_pages();
    for (size_t i = 0; i < pages.count; i++)
        for (const char *at = strstr(read_file(pages.items[i]), "]("); at; at = strstr(at + 2, "](")) {
            const char *link = format("%.*s", (int)strcspn(at + 2, ")"), at + 2);
            cr_expect(text_starts_with(link, "https://") || resolves(pages.items[i], link), "%s links to %s",
                      pages.items[i], link);
        }
}

Test(pages, the_readme_links_to_each) {
    Texts pages = all_pages();
    const char *readme = read_file(source_path("README.md"));
    for (size_t i = 0; i < pages.count; i++) {
        const char *name = path_base(pages.items[i]);
        cr_expect(mentions(readme, format("/%s)", name)), "the README has no link to %s", name);
    }
}

static const Command *command_named(const char *name) {
    for (size_t i = 0; i < command_count; i++)
        if (text_equal(all_commands[i]->name, name))
            return all_commands[i];
    return NULL;
}

/* `words` follow "capgate". */
static bool is_understood(Bytes words) {
    const Command *command = NULL;
    bool flagged = false;
    for (Bytes part; bytes_split(&words, ' ', &part) && !bytes_is(part, "--");) {
        const char *word = text_from(test_arena(), part);
        word += *word == '[';
        word = format("%.*s", (int)strcspn(word, "]="), word);
        if (text_starts_with(word, "--")) {
            bool general = text_equal(word, "--help") || (!command && text_equal(word, "--version"));
            if (!general && !takes_flag(command, word))
                return false;
            flagged = true;
        } else if (islower((unsigned char)*word) && (!command || (command->subcommands && !flagged))) {
            const Command *child = command ? subcommand_named(command, word) : command_named(word);
            if (!child && !(command && command->arguments))
                return false;
            command = child ? child : command;
        }
    }
    return true;
}

/* This reaches the commands in prose and tables, and those of blocks that need other hosts. */
Test(pages, every_command_and_flag_named_exists) {
    Texts pages = all_pages();
    size_t seen = 0;
    for (size_t i = 0; i < pages.count; i++) {
        char *text = text_copy(test_arena(), read_file(pages.items[i]));
        for (char *at = strstr(text, "\\\n"); at; at = strstr(at, "\\\n"))
            at[0] = at[1] = ' ';
        bool fenced = false;
        Bytes rest = bytes_of(text);
        for (Bytes line; bytes_split(&rest, '\n', &line);) {
            fenced = fenced != bytes_starts_with(line, "```");
            const char *start = fenced ? "\ncapgate " : "`capgate ",
                       *whole = format("\n%.*s", BYTES_FORMAT(line));
            for (const char *at = strstr(whole, start); at; at = strstr(at, start), seen++) {
                at += strlen(start);
                Bytes words = {at, strcspn(at, "`|\\#<>&'\"")};
                cr_expect(is_understood(words), "%s: capgate %.*s", pages.items[i], BYTES_FORMAT(words));
            }
        }
    }
    cr_assert_gt(seen, 100);
    cr_assert(!is_understood(BYTES("runs cancle")) && !is_understood(BYTES("run --paralel 2")));
}

Test(pages, every_block_of_commands_runs) {
    skip_unless(path_search(test_arena(), "jq") != NULL, "jq");
    Ran followed = run(source_path("tests/docs/follow"), build_path("."), scratch_folder());
    cr_assert_eq(followed.exit_code, 0, "%s", followed.err);
    assert_mentions(followed.out, "Followed every page");
}
