/* The capgate command's frame: a tree of Commands, each with its flags and help, and the Cli they run in.
 * cli/commands/NAME.c defines `const Command NAME_command`; nothing else needs to be told.
 *
 *   static Result approve(Cli *cli, void *options) { ... cli->words.items[0] ... }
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
    Arena *lasting;        /* the first `arena`, for when a command has swapped that for a page's */
    Api *api;              /* api.c's own */
    const Command *root;
} Cli;

/* A failure is printed to stderr (with --json, as {"reason", "message"}) and exits 1, or 2 for REASON_USAGE.
 * `options` is a zeroed struct of options_size bytes, filled from the flags. */
typedef Result CommandFunction(Cli *cli, void *options);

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
/* The flags that every command takes. */
extern const Flag common_flags[];
