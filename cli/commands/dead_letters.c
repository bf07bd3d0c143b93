/* capgate dead-letters: runs that outlived their manifest and its grace period. */
#include "cli/api.h"
#include "cli/print.h"

static const Flag flags[] = {
    {"state", FLAG_TEXT, offsetof(ViewOptions, state), "STATE", "open, retried, dismissed or all.", "open"},
    LIMIT_FLAG(ViewOptions),
    {0},
};

static const TableColumn columns[] = {
    {"RUN", "/runId"},
    {"SPECIALIST", "/specialist"},
    {"STATE", "/state"},
    {"CREATED", "/createdAt"},
    {"REASON", "/reason"},
    {"RETRIED AS", "/retryRunId"},
    {0},
};

static const View list_view = {"/v1/dead-letters", "deadLetters", columns, "No dead letters."};

static const View show_view = {"/v1/dead-letters/%s"};

static Result settle_each(Cli *cli) {
    const char *action = cli->command->data;
    for (size_t i = 0; i < cli->words.count; i++) {
        const char *id = cli->words.items[i];
        Json *letter = NULL;
        Result result = api_post(cli, api_path(cli, "/v1/dead-letters/%s/%s", id, action), NULL, &letter);
        const char *new_run = json_get_text(letter, "retryRunId");
        if (failed(result))
            print_failure(cli, result);
        else if (new_run)
            print_outcome(cli, letter, "A new run has the files of %s; go on with: capgate run --resume %s",
                          id, new_run);
        else
            print_outcome(cli, letter, "Dismissed %s.", id);
    }
    return ok();
}

const Command dead_letters_command = {
    "dead-letters",
    "Inspect, retry or dismiss runs that outlived their manifest.",
    SHOWS(list_view),
    FLAGS(flags, ViewOptions),
    .subcommands =
        (const Command[]){
            {"list", "List dead letters, oldest first.", SHOWS(list_view), FLAGS(flags, ViewOptions),
             .examples = "capgate dead-letters list --state all"},
            {"show", "Show a dead letter and its run.", SHOWS(show_view), "RUN",
             .examples = "capgate dead-letters show run_8f3k2m"},
            {"retry", "Start a detached run from a dead one's files, under the newest manifest.",
             .data = "retry", .run = settle_each, "RUN...",
             .examples = "capgate dead-letters retry run_8f3k2m"},
            {"dismiss", "Close dead letters without a retry.", .data = "dismiss", .run = settle_each,
             "RUN...", .examples = "capgate dead-letters dismiss run_8f3k2m run_9c1x7p"},
            {0},
        },
};
