/* --help and the man pages, both made from the tree of commands. */
#include "cli/command.h"
#include "lib/base/version.h"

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

static void roff_text(Buffer *page, Bytes text) {
    buffer_append_text(page, "\\&");
    for (size_t i = 0; i < text.size; i++) {
        const char *specials = "\\-'`~^", *special = text.data[i] ? strchr(specials, text.data[i]) : NULL;
        static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};
        if (special)
            buffer_append_text(page, escapes[special - specials]);
        else
            buffer_append_byte(page, text.data[i]);
    }
}

static void roff_line(Buffer *page, const char *before, const char *text, const char *after) {
    buffer_append_text(page, before);
    roff_text(page, bytes_of(text ? text : ""));
    buffer_printf(page, "%s\n", after);
}

/* An indented line keeps its place in the layout, as it does in --help. */
static void roff_lines(Buffer *page, const char *text) {
    Bytes rest = bytes_trim(bytes_of(text));
    for (Bytes line; bytes_split(&rest, '\n', &line);) {
        bool indented = bytes_starts_with(line, " ");
        buffer_append_text(page, line.size == 0 ? ".PP" : indented ? ".nf\n" : "");
        if (line.size > 0)
            roff_text(page, line);
        buffer_append_text(page, indented ? "\n.fi\n" : "\n");
    }
}

static void synopsis_write(Buffer *page, const Command *command, const char *path) {
    if (command->run) {
        roff_line(page, ".PP\n\\fB", path, "\\fR [FLAGS]");
        if (command->arguments)
            roff_line(page, "", command->arguments, "");
    }
    if (command->subcommands)
        roff_line(page, ".PP\n\\fB", path, "\\fR COMMAND [FLAGS]");
}

static void flags_write(Buffer *page, const Flag *flags) {
    for (const Flag *flag = flags; flag && flag->name; flag++) {
        buffer_append_text(page, ".TP\n\\fB\\-\\-");
        roff_text(page, bytes_of(flag->name));
        roff_line(page, "\\fR \\fI", flag->placeholder, "\\fR");
        roff_line(page, "", flag->help, flag->required ? " Required." : "");
        if (flag->type == FLAG_TEXTS)
            buffer_append_text(page, "May be repeated.\n");
        if (flag->fallback)
            roff_line(page, "Default: ", flag->fallback, ".");
    }
}

static void examples_write(Buffer *page, const char *examples) {
    buffer_append_text(page, ".PP\n.EX\n");
    Bytes rest = bytes_trim(bytes_of(examples));
    for (Bytes line; bytes_split(&rest, '\n', &line);) {
        roff_text(page, line);
        buffer_append_byte(page, '\n');
    }
    buffer_append_text(page, ".EE\n");
}

static void subcommands_write(Buffer *page, const Command *parent, const char *parent_path) {
    AUTO_ARENA Arena *arena = arena_new();
    for (const Command *child = parent->subcommands; child && child->name; child++) {
        const char *path = text_format(arena, "%s %s", parent_path, child->name);
        roff_line(page, ".SS \"", child->name, "\"");
        synopsis_write(page, child, path);
        roff_line(page, ".PP\n", child->summary, "");
        if (child->details)
            roff_lines(page, child->details);
        flags_write(page, child->flags);
        if (child->examples)
            examples_write(page, child->examples);
        subcommands_write(page, child, path);
    }
}

void manual_page(Buffer *page, const Command *command, const char *path, bool root) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *name = root ? path : text_format(arena, "capgate-%s", command->name);
    buffer_printf(page, ".TH %s 1 \"\" \"capgate " CAPGATE_VERSION "\" \"capgate manual\"\n.nh\n.ad l\n",
                  name);
    buffer_printf(page, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n", name, command->summary);
    synopsis_write(page, command, path);
    roff_line(page, ".SH DESCRIPTION\n", command->summary, "");
    if (command->details)
        roff_lines(page, command->details);
    if (command->subcommands)
        buffer_append_text(page, ".SH COMMANDS\n");
    for (const Command *child = command->subcommands; root && child->name; child++) {
        roff_line(page, ".TP\n\\fBcapgate\\-", child->name, "\\fR(1)");
        roff_line(page, "", child->summary, "");
    }
    if (!root)
        subcommands_write(page, command, path);
    buffer_append_text(page, ".SH FLAGS\n");
    flags_write(page, command->flags);
    flags_write(page, common_flags);
    if (command->examples) {
        buffer_append_text(page, ".SH EXAMPLES\n");
        examples_write(page, command->examples);
    }
    if (!root)
        buffer_append_text(page, ".SH SEE ALSO\n\\fBcapgate\\fR(1)\n");
}
