#include "cli/command.h"

#include <string.h>

static void subcommands_describe(Buffer *help, const Command *subcommands) {
    int width = 0;
    for (const Command *child = subcommands; child->name; child++)
        if ((int)strlen(child->name) > width)
            width = (int)strlen(child->name);
    buffer_append_text(help, "\nCommands:\n");
    for (const Command *child = subcommands; child->name; child++)
        buffer_printf(help, "  %-*s  %s\n", width, child->name, child->summary);
}

/* A group without examples of its own shows those of its subcommands. */
static void examples_describe(Buffer *help, const Command *command) {
    Bytes rest = bytes_trim(bytes_of(command->examples ? command->examples : ""));
    for (Bytes line; command->examples && bytes_split(&rest, '\n', &line);)
        buffer_printf(help, "  %.*s\n", BYTES_FORMAT(line));
    for (const Command *child = command->subcommands; !command->examples && child && child->name; child++)
        examples_describe(help, child);
}

void command_help(Buffer *help, const Command *command, const char *path) {
    buffer_printf(help, "%s\n\nUsage:\n", command->summary);
    if (command->run)
        buffer_printf(help, "  %s [FLAGS]%s%s\n", path, command->arguments ? " " : "",
                      command->arguments ? command->arguments : "");
    if (command->subcommands)
        buffer_printf(help, "  %s COMMAND [FLAGS]\n", path);
    if (command->details)
        buffer_printf(help, "\n%.*s\n", BYTES_FORMAT(bytes_trim(bytes_of(command->details))));
    if (command->subcommands)
        subcommands_describe(help, command->subcommands);
    if (command->flags) {
        buffer_append_text(help, command->flags_from_environment
                                     ? "\nFlags (--some-flag is also the variable CAPGATE_SOME_FLAG):\n"
                                     : "\nFlags:\n");
        flags_describe(help, command->flags);
    }
    buffer_append_text(help, "\nFlags of every command:\n");
    flags_describe(help, common_flags);
    buffer_append_text(help, "\nExamples:\n");
    examples_describe(help, command);
}
