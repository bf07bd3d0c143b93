/* capgate dead-letters: runs that outlived their manifest and its grace period. */
#include "cli/api.h"
#include "cli/print.h"

typedef struct {
    const char *state;
    int64_t limit;
} Options;

static const Flag flags[] = {
    {"state", FLAG_TEXT, offsetof(Options, state), "STATE", "open, retried, dismissed or all.", "open"},
    LIMIT_FLAG(Options),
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

static Result list(Cli *cli, void *given) {
    const Options *options = given;
    return print_list(cli, api_query(cli, "/v1/dead-letters", "state", options->state), "deadLetters",
                      options->limit, columns, "No dead letters.");
}

static Result show(Cli *cli, void *options) {
    (void)options;
    return print_fetched(cli, api_path(cli, "/v1/dead-letters/%s", cli->words.items[0]));
}

static Result settle_each(Cli *cli, const char *action) {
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

static Result retry(Cli *cli, void *options) {
    (void)options;
    return settle_each(cli, "retry");
}

static Result dismiss(Cli *cli, void *options) {
    (void)options;
    return settle_each(cli, "dismiss");
}

const Command dead_letters_command = {
    "dead-letters",
    "Inspect, retry or dismiss runs that outlived their manifest.",
    list,
    FLAGS(flags, Options),
    .subcommands =
        (const Command[]){
            {"list", "List dead letters, oldest first.", list, FLAGS(flags, Options),
             .examples = "capgate dead-letters list --state all"},
            {"show", "Show a dead letter and its run.", show, "RUN",
             .examples = "capgate dead-letters show run_8f3k2m"},
            {"retry", "Start a detached run from a dead one's files, under the newest manifest.", retry,
             "RUN...", .examples = "capgate dead-letters retry run_8f3k2m"},
            {"dismiss", "Close dead letters without a retry.", dismiss, "RUN...",
             .examples = "capgate dead-letters dismiss run_8f3k2m run_9c1x7p"},
            {0},
        },
};
