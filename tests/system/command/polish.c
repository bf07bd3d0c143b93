/* The command as a person meets it. None of this needs a deployment. */
#include "tests/support/command.h"
#include "tests/support/manual.h"

#include <string.h>
#include <unistd.h>

#define CAPGATE build_path("cmd/capgate")

static void example_check(const Command *command, const char *path, Bytes line) {
    const char *own = strstr(text_from(test_arena(), line), format("%s ", path));
    Bytes rest = bytes_of(own ? own + strlen(path) : "");
    for (Bytes word; bytes_split(&rest, ' ', &word);) {
        const Command *child = subcommand_named(command, text_from(test_arena(), word));
        command = child ? child : command;
        if (bytes_is(word, "--") || bytes_is(word, "|") || bytes_is(word, "&&"))
            return;
        cr_assert(!bytes_starts_with(word, "--") || takes_flag(command, text_from(test_arena(), word)),
                  "no flag %.*s in: %.*s", BYTES_FORMAT(word), BYTES_FORMAT(line));
    }
}

static void examples_check(const Command *command, const char *path) {
    AUTO_BUFFER Buffer help = buffer_new(BUFFER_ROOMY);
    command_help(&help, command, path);
    const char *examples = strstr(buffer_bytes(&help).data, "\nExamples:\n");
    cr_expect(strstr(examples, path), "%s has no example", path);
    Bytes rest = bytes_of(examples);
    for (Bytes line; bytes_split(&rest, '\n', &line);)
        example_check(command, path, line);
    for (const Command *child = command->subcommands; child && child->name; child++)
        examples_check(child, format("%s %s", path, child->name));
}

Test(polish, every_help_has_examples_whose_flags_exist) {
    for (size_t i = 0; i < command_count; i++)
        examples_check(all_commands[i], format("capgate %s", all_commands[i]->name));
}

Test(polish, a_typo_gets_a_suggestion) {
    assert_mentions(run(CAPGATE, "aprovals").err, "did you mean \"capgate approvals\"?");
    assert_mentions(run(CAPGATE, "approvals", "aprove", "x").err, "\"capgate approvals approve\"?");
    assert_mentions(run(CAPGATE, "run", "--paralel", "2").err, "did you mean --parallel?");
}

static const char *on_terminal(const char *variable, const char *argument) {
    Texts argv =
        TEXTS("/usr/bin/python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])", CAPGATE, argument);
    return run_program(argv, TEXTS("TERM=xterm", variable), NULL).out;
}

Test(polish, only_a_terminal_gets_colour) {
    assert_mentions(on_terminal("NO_COLOR=", "--help"), "\033[1mUsage:");
    assert_mentions(on_terminal("NO_COLOR=", "nonsense"), "\033[1;31mcapgate:");
    cr_assert_null(strchr(on_terminal("NO_COLOR=1", "--help"), '\033'));
    cr_assert_null(strchr(run(CAPGATE, "--help").out, '\033'));
    cr_assert_null(strchr(run(CAPGATE, "nonsense").err, '\033'));
}

static const char *completed(const char *shell, const char *script) {
    skip_unless(access(shell, X_OK) == 0, shell);
    Ran ran =
        run_program(TEXTS(shell, "-c", script), TEXTS(format("PATH=%s:/usr/bin", build_path("cmd"))), NULL);
    assert_exit(ran, 0);
    return ran.out;
}

static const char *bash_completes(const char *words) {
    return completed("/bin/bash",
                     format("source <(capgate completion bash); COMP_WORDS=(capgate %s);"
                            "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _capgate; echo ${COMPREPLY[*]}",
                            words));
}

Test(polish, bash_completes_commands_and_flags_and_leaves_values_to_files) {
    cr_assert_str_eq(bash_completes("appr"), "approvals\n");
    cr_assert_str_eq(bash_completes("--org runs approvals ap"), "approve\n");
    cr_assert_str_eq(bash_completes("run --par"), "--parallel\n");
    cr_assert_str_eq(bash_completes("runs --state ''"), "\n");
    cr_assert_str_eq(bash_completes("exec -- ls --"), "\n");
}

Test(polish, fish_completes) {
    assert_mentions(
        completed("/usr/bin/fish", "capgate completion fish | source; complete -C 'capgate runs ca'"),
        "cancel\tEnd runs");
}

Test(polish, zsh_completes) {
    assert_mentions(completed("/usr/bin/zsh", "compdef() {}; _describe() { print -l ${(P)2} };"
                                              "source <(capgate completion zsh); words=(capgate runs ca);"
                                              "CURRENT=3; _capgate"),
                    "cancel:End runs");
}

Test(polish, each_command_has_a_man_page_that_renders_cleanly) {
    skip_unless(access("/usr/bin/groff", X_OK) == 0, "groff");
    const char *folder = scratch_folder();
    assert_exit(run(CAPGATE, "man", folder), 0);
    for (size_t i = 0; i <= command_count; i++) {
        const char *name = i < command_count ? format("capgate-%s", all_commands[i]->name) : "capgate";
        Ran page = run("/usr/bin/groff", "-man", "-Tutf8", "-ww", "-Wbreak", "-P-cbou",
                       format("%s/%s.1", folder, name));
        assert_exit(page, 0);
        cr_assert_str_empty(page.err, "%s: %s", name, page.err);
        assert_mentions(page.out, "--org NAME");
    }
}
