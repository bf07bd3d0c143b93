/* The capgate command's frame: a tree of Commands, each with its flags and help, and the Cli they run in.
 * cli/commands/NAME.c defines `const Command NAME_command`; nothing else needs to be told.
 *
 *   static Result approve(Cli *cli) { ... cli->words.items[0] ... }
 *   const Command approvals_command = {
 *       "approvals", "Decide ops that wait for a person.",
 *       .subcommands = (const Command[]){
 *           {"approve", "Let an op go on.", approve, "ID...", FLAGS(flags, Options),
 *            .examples = "capgate approvals approve apr_01 --comment 'Checked.'"},
 *           {0}}};
 */
#pragma once

#include "lib/base/flags.h"
#include "lib/base/task.h"
#include "lib/wire/json.h"

enum { EXIT_DONE = 0, EXIT_REFUSED = 1, EXIT_USAGE = 2 };

typedef struct Api Api;
typedef struct Command Command;

typedef struct {
    Arena *arena; /* lasts as long as the command */
    Loop *loop;
    Texts words;           /* the arguments after the command's name; their number has been checked */
    bool json;             /* --json */
    bool table;            /* --table: rows as a table even into a pipe */
    const char *directory; /* --dir, CAPGATE_DIR or the default; absolute, and may not exist yet */
    const char *org;       /* --org or CAPGATE_ORG; NULL leaves it to the token. See api_org(). */
    bool org_is_flag;      /* it came from --org */
    int exit_code;         /* for a command that succeeds with a verdict: set EXIT_REFUSED, return ok() */
    Arena *lasting;        /* the first `arena`, which no CLI_SCRATCH replaces */
    Api *api;              /* api.c's own */
    const Command *root, *command;
    void *options; /* the command's own: zeroed, and then filled from its flags */
} Cli;

/* CLI_SCRATCH(cli); gives `cli` a new arena until the end of the block, so that a loop's memory stays flat.
 */
typedef struct {
    Cli *cli;
    Arena *outer;
} CliScratch;
#define CLI_SCRATCH(cli) \
    __attribute__((cleanup(cli_scratch_end), unused)) CliScratch scratch = cli_scratch_begin(cli)
CliScratch cli_scratch_begin(Cli *cli);
void cli_scratch_end(CliScratch *scratch);

/* A failure is printed to stderr (with --json, as {"reason", "message"}) and exits 1, or 2 for REASON_USAGE.
 */
typedef Result CommandFunction(Cli *cli);

struct Command {
    const char *name;
    const char *summary;   /* one short sentence */
    CommandFunction *run;  /* with subcommands: what runs when none is named; may be NULL */
    const char *arguments; /* "ID", "[FILE]", "NAME VALUE...": shown in help, and fixes how many are taken */
    const Flag *flags;     /* --json, --table, --dir, --org and --help are added to every command */
    size_t options_size;
    bool flags_from_environment; /* each flag is also a CAPGATE_* variable */
    const char *details;         /* paragraphs for --help, already wrapped */
    const char *examples;        /* command lines, separated by newlines */
    const void *data;            /* for a function that serves several commands */
    const Command *subcommands;  /* ends with {0} */
};

/* Of every command that lists what has no bound. */
#define LIMIT_FLAG(Options) \
    { "limit", FLAG_NUMBER, offsetof(Options, limit), "N", "Stop after this many; 0 for all." }

/* Of a command that reads, and passes its path through api_every_org(). */
#define EVERY_ORG_FLAG(Options) \
    { "all-orgs", FLAG_SWITCH, offsetof(Options, all_orgs), NULL, "Every org in which you have a role." }

#define FLAGS(table, Options) .flags = (table), .options_size = sizeof(Options)

/* Runs the command that `line` names beneath `root`, and returns the exit code. */
int command_main(const Command *root, Texts line);

const Command *subcommand_named(const Command *parent, const char *name); /* or NULL */

/* `path` is the words that lead to it: "capgate approvals approve". */
void command_help(Buffer *help, const Command *command, const char *path);
/* The same in roff. Its subcommands share its page, unless it is the root. */
void manual_page(Buffer *page, const Command *command, const char *path, bool root);
/* The flags that every command takes. */
extern const Flag common_flags[];
