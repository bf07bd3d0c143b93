#include "cli/command.h"

#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/base/version.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { HEADING_MAX = 30 };

typedef struct {
    bool json;
    bool table;
    const char *directory;
    const char *org;
} CommonOptions;

const Flag common_flags[] = {
    {"json", FLAG_SWITCH, offsetof(CommonOptions, json), NULL, "Print JSON, one object a line."},
    {"table", FLAG_SWITCH, offsetof(CommonOptions, table), NULL, "Print rows as a table, even into a pipe."},
    {"dir", FLAG_TEXT, offsetof(CommonOptions, directory), "FOLDER",
     "The deployment's folder (CAPGATE_DIR; default ~/.local/state/capgate)."},
    {"org", FLAG_TEXT, offsetof(CommonOptions, org), "NAME", "The org to act on (CAPGATE_ORG)."},
    {0},
};

/* A command line, split into the command that it names and the rest. */
typedef struct {
    const Command *command;
    const char *path;
    Texts rest;
} Invocation;

CliScratch cli_scratch_begin(Cli *cli) {
    CliScratch scratch = {.cli = cli, .outer = cli->arena};
    cli->arena = arena_new();
    return scratch;
}

void cli_scratch_end(CliScratch *scratch) {
    arena_free(scratch->cli->arena);
    scratch->cli->arena = scratch->outer;
}

const Command *subcommand_named(const Command *parent, const char *name) {
    for (const Command *child = parent->subcommands; child && child->name; child++)
        if (text_equal(child->name, name))
            return child;
    return NULL;
}

static Invocation invocation_read(Arena *arena, const Command *root, Texts line) {
    Invocation found = {root, root->name, {0}};
    bool naming = true;
    for (size_t i = 0; i < line.count; i++) {
        const char *word = line.items[i];
        const Command *child = naming ? subcommand_named(found.command, word) : NULL;
        if (child) {
            found.command = child;
            found.path = text_format(arena, "%s %s", found.path, word);
        } else if (i == 0 && text_equal(word, "help")) {
            PUSH(arena, &found.rest, "--help");
        } else {
            PUSH(arena, &found.rest, word);
            if ((text_equal(word, "--dir") || text_equal(word, "--org")) && i + 1 < line.count)
                PUSH(arena, &found.rest, line.items[++i]);
            else if (word[0] != '-' || text_equal(word, "--"))
                naming = false;
        }
    }
    return found;
}

static Result fail_unknown_command(Arena *arena, const Invocation *invocation, const char *word) {
    Texts names = {0};
    for (const Command *child = invocation->command->subcommands; child->name; child++)
        PUSH(arena, &names, child->name);
    const char *nearest = texts_nearest(names, word);
    if (nearest)
        return fail(REASON_USAGE, "unknown command \"%s\"; did you mean \"%s %s\"?", word, invocation->path,
                    nearest);
    return fail(REASON_USAGE, "unknown command \"%s\"; there are: %s", word, texts_join(arena, names, ", "));
}

/* Counts the words against a synopsis such as "NAME [FILE]...". */
static Result words_check(const char *synopsis, Texts words) {
    size_t least = 0;
    size_t most = 0;
    size_t open_brackets = 0;
    Bytes rest = bytes_of(synopsis ? synopsis : "");
    for (Bytes part; bytes_split(&rest, ' ', &part);) {
        if (part.size == 0 || bytes_is(part, "--"))
            continue;
        open_brackets += part.data[0] == '[';
        if (open_brackets == 0 && ++least > words.count)
            return fail(REASON_USAGE, "%.*s is missing", BYTES_FORMAT(part));
        open_brackets -= open_brackets > 0 && bytes_contains(part, BYTES("]"));
        most = most == SIZE_MAX || bytes_contains(part, BYTES("...")) ? SIZE_MAX : most + 1;
    }
    return words.count > most ? fail(REASON_USAGE, "unexpected argument \"%s\"", words.items[most]) : ok();
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static Result directory_choose(Arena *arena, const char *given, const char **directory) {
    const char *path = given ? given : variable("CAPGATE_DIR");
    if (!path) {
        const struct passwd *user = variable("HOME") ? NULL : getpwuid(getuid());
        const char *home = user ? user->pw_dir : variable("HOME");
        if (!home)
            return fail(REASON_USAGE, "there is no home folder; pass --dir or set CAPGATE_DIR");
        path = path_join(arena, home, ".local/state/capgate");
    }
    if (!*path)
        return fail(REASON_USAGE, "--dir is empty");
    if (path[0] != '/') {
        char *current = getcwd(NULL, 0);
        if (!current)
            return fail_errno("the current folder");
        arena_defer(arena, free, current);
        path = path_join(arena, current, path);
    }
    *directory = path;
    return ok();
}

static void help_show(FILE *stream, const Invocation *invocation) {
    AUTO_BUFFER Buffer help = buffer_new(BUFFER_ROOMY);
    command_help(&help, invocation->command, invocation->path);
    bool styled = print_is_styled(fileno(stream));
    Bytes rest = bytes_trim(buffer_bytes(&help));
    for (Bytes line; bytes_split(&rest, '\n', &line);) {
        bool heading = line.size > 0 && line.size < HEADING_MAX && line.data[line.size - 1] == ':';
        fprintf(stream, styled && heading ? STYLE_BOLD "%.*s" STYLE_PLAIN "\n" : "%.*s\n",
                BYTES_FORMAT(line));
    }
}

static const char *stray_word(const Invocation *invocation, Result parsed, const Arguments *arguments) {
    if (!invocation->command->subcommands || invocation->command->arguments)
        return NULL;
    if (succeeded(parsed) && arguments->words.count > 0)
        return arguments->words.items[0];
    /* A mistyped command's own flags do not parse, but the name is the mistake to report. */
    return invocation->rest.count > 0 && invocation->rest.items[0][0] != '-' ? invocation->rest.items[0]
                                                                             : NULL;
}

/* For a line that could not be parsed to its end. */
static bool asks_for_json(Texts line) {
    for (size_t i = 0; i < line.count && !text_equal(line.items[i], "--"); i++)
        if (text_equal(line.items[i], "--json"))
            return true;
    return false;
}

static Result invoke(Cli *cli, const Invocation *invocation) {
    const Command *command = invocation->command;
    CommonOptions common = {0};
    cli->command = command;
    cli->options = arena_alloc(cli->arena, 1, command->options_size + 1);
    FlagGroup groups[] = {{common_flags, &common},
                          {command->flags, cli->options, command->flags_from_environment}};
    Arguments arguments = {0};
    Result parsed = flags_parse(cli->arena, invocation->rest, groups, command->flags ? 2 : 1, &arguments);
    cli->json = failed(parsed) ? asks_for_json(invocation->rest) : common.json;
    const char *stray = stray_word(invocation, parsed, &arguments);
    if (stray)
        return fail_unknown_command(cli->arena, invocation, stray);
    if (failed(parsed) && command->arguments && text_starts_with(command->arguments, "--") &&
        !texts_contain(invocation->rest, "--"))
        return fail(parsed.reason, "%s; put -- before a program that has flags of its own", parsed.message);
    TRY(parsed);
    if (arguments.help || !command->run) {
        help_show(arguments.help ? stdout : stderr, invocation);
        cli->exit_code = arguments.help ? EXIT_DONE : EXIT_USAGE;
        return ok();
    }
    TRY(words_check(command->arguments, arguments.words));
    TRY(directory_choose(cli->arena, common.directory, &cli->directory));
    cli->table = common.table;
    cli->org = common.org ? common.org : variable("CAPGATE_ORG");
    cli->org_is_flag = common.org != NULL;
    cli->words = arguments.words;
    return command->run(cli);
}

static void version_show(const Command *root, bool json) {
    if (json)
        printf("{\"version\":\"%s\",\"commit\":\"%s\"}\n", CAPGATE_VERSION, capgate_commit);
    else
        printf("%s %s (%s)\n", root->name, CAPGATE_VERSION, capgate_commit);
}

int command_main(const Command *root, Texts line) {
    Arena *arena = arena_new();
    Cli cli = {.arena = arena, .lasting = arena, .loop = loop_new(), .root = root};
    Invocation invocation = invocation_read(cli.arena, root, line);
    Result result = ok();
    if (invocation.command == root && texts_contain(line, "--version"))
        version_show(root, texts_contain(line, "--json"));
    else
        result = invoke(&cli, &invocation);
    if (succeeded(result) && fflush(stdout) != 0)
        result = fail_errno("cannot write the output");
    if (failed(result))
        print_failure(&cli, result);
    if (result.reason == REASON_USAGE && !cli.json)
        fprintf(stderr, "See \"%s --help\".\n", invocation.path);
    arena_free(arena);
    loop_free(cli.loop);
    return cli.exit_code;
}
