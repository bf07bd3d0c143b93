/* capgate completion: each shell's script asks the command itself, so it is never out of date. */
#include "cli/command.h"

#include <stdio.h>

static const char bash_script[] =
    "_capgate() {\n"
    "    mapfile -t COMPREPLY < <(capgate completion words -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" | cut -f 1)\n"
    "}\n"
    "complete -o default -F _capgate capgate\n";

static const char zsh_script[] =
    "#compdef capgate\n"
    "_capgate() {\n"
    "    local -a found\n"
    "    found=(${(f)\"$(capgate completion words -- \"${(@)words[2,CURRENT]}\")\"})\n"
    "    found=(${found/$'\\t'/:})\n"
    "    if (($#found)); then _describe capgate found; else _files; fi\n"
    "}\n"
    "if [[ $funcstack[1] == _capgate ]]; then _capgate \"$@\"; else compdef _capgate capgate; fi\n";

static const char fish_script[] =
    "function __capgate_words\n"
    "    set -l before (commandline -opc)\n"
    "    set -l word (commandline -ct)\n"
    "    set -e before[1]\n"
    "    capgate completion words -- $before \"$word\" | string match -e -r .\n"
    "end\n"
    "complete -c capgate -f -n '__capgate_words >/dev/null' -a '(__capgate_words)'\n";

static bool takes_value(const Flag *flags, const char *word) {
    for (const Flag *flag = flags; flag && flag->name; flag++)
        if (text_starts_with(word, "--") && text_equal(word + 2, flag->name))
            return flag->type != FLAG_SWITCH;
    return false;
}

static void flags_offer(Buffer *out, const Flag *flags, const char *start) {
    AUTO_ARENA Arena *arena = arena_new();
    for (const Flag *flag = flags; flag && flag->name; flag++)
        if (text_starts_with(text_format(arena, "--%s", flag->name), start))
            buffer_printf(out, "--%s\t%s\n", flag->name, flag->help ? flag->help : "");
}

/* What the last word of `line` may become, as lines of "WORD<tab>DESCRIPTION". None where a file or another
 * value belongs. */
static void completions_list(Buffer *out, const Command *root, Texts line) {
    const Command *command = root;
    bool naming = true;
    size_t last = line.count > 0 ? line.count - 1 : 0, at = 0;
    for (; at < last; at++) {
        const char *word = line.items[at];
        const Command *child = naming ? subcommand_named(command, word) : NULL;
        if (text_equal(word, "--"))
            return;
        if (child)
            command = child;
        else if (takes_value(command->flags, word) || takes_value(common_flags, word))
            at++;
        else if (word[0] != '-' && !(at == 0 && text_equal(word, "help")))
            naming = false;
    }
    if (at > last)
        return;
    const char *start = line.count > 0 ? line.items[last] : "";
    if (start[0] == '-') {
        flags_offer(out, command->flags, start);
        flags_offer(out, common_flags, start);
        flags_offer(out, (const Flag[]){{"help", .help = "Describe the command."}, {0}}, start);
    }
    for (const Command *child = command->subcommands; naming && child && child->name; child++)
        if (text_starts_with(child->name, start))
            buffer_printf(out, "%s\t%s\n", child->name, child->summary);
}

static Result show(const char *text) {
    return fputs(text, stdout) < 0 ? fail_errno("cannot write the output") : ok();
}

static Result print_script(Cli *cli) {
    return show(cli->command->data);
}

static Result words(Cli *cli) {
    AUTO_BUFFER Buffer found = buffer_new(BUFFER_ROOMY);
    completions_list(&found, cli->root, cli->words);
    return found.size > 0 ? show(buffer_bytes(&found).data) : ok();
}

const Command completion_command = {
    "completion",
    "Print a shell's script for completing commands and flags.",
    .examples = "source <(capgate completion bash)",
    .subcommands =
        (const Command[]){
            {"bash", "The script for bash.", .data = bash_script, .run = print_script,
             .examples = "capgate completion bash > ~/.local/share/bash-completion/completions/capgate"},
            {"zsh", "The script for zsh.", .data = zsh_script, .run = print_script,
             .examples = "capgate completion zsh > \"$fpath[1]/_capgate\""},
            {"fish", "The script for fish.", .data = fish_script, .run = print_script,
             .examples = "capgate completion fish > ~/.config/fish/completions/capgate.fish"},
            {"words", "List what the last word may become; the scripts call this.", words, "-- [WORD]...",
             .examples = "capgate completion words -- approvals a"},
            {0},
        },
};
