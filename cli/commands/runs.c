/* capgate runs: list, inspect and cancel runs. */
#include "cli/api.h"
#include "cli/print.h"

typedef struct {
    const char *state, *specialist, *search, *ending;
    int64_t since, until, limit;
} Options;

static const Flag flags[] = {
    {"state", FLAG_TEXT, offsetof(Options, state), "STATE",
     "active, paused, finished, cancelled, failed or all.", "all"},
    {"specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME", "Only this specialist's runs."},
    {"search", FLAG_TEXT, offsetof(Options, search), "TEXT",
     "Part of an id, a correlation id, a label or whom the run acts for, in any case."},
    {"since", FLAG_TIME, offsetof(Options, since), "WHEN",
     "Begun at or after this RFC 3339 time, or this long ago (15m, 2d)."},
    {"until", FLAG_TIME, offsetof(Options, until), "WHEN", "Begun before this time."},
    {"ending", FLAG_TEXT, offsetof(Options, ending), "KIND",
     "With an op that ended so: denied, failed or unknown."},
    LIMIT_FLAG(Options),
    {0},
};

static const Flag files_flags[] = {LIMIT_FLAG(Options), {0}};

static const TableColumn run_columns[] = {
    {"ID", "/id"},
    {"ORG", "/org"},
    {"SPECIALIST", "/specialist"},
    {"STATE", "/state"},
    {"OPS", "/ops"},
    {"DENIED", "/endings/denied"},
    {"FAILED", "/endings/failed"},
    {"LABELS", "/labels"},
    {"CLAIMED", "/claimedAt"},
    {"REASON", "/reason"},
    {0},
};

static const TableColumn file_columns[] = {
    {"PATH", "/path"}, {"SIZE", "/size"}, {"HASH", "/contentHash"}, {"LEVEL", "/redactionLevel"}, {0},
};

static Result list(Cli *cli, void *given) {
    const Options *options = given;
    const char *path = api_query(cli, "/v1/runs", "state", options->state);
    path = api_query(cli, path, "specialist", options->specialist);
    path = api_query(cli, path, "search", options->search);
    path = api_query(cli, path, "ending", options->ending);
    path = api_query_time(cli, path, "since", options->since);
    path = api_query_time(cli, path, "until", options->until);
    return print_list(cli, path, "runs", options->limit, run_columns, "No runs.");
}

static Result show(Cli *cli, void *options) {
    (void)options;
    return print_fetched(cli, api_path(cli, "/v1/runs/%s", cli->words.items[0]));
}

static Result files(Cli *cli, void *given) {
    const Options *options = given;
    return print_list(cli, api_path(cli, "/v1/runs/%s/files?limit=1000", cli->words.items[0]), "files",
                      options->limit, file_columns, "No files.");
}

static Result cancel(Cli *cli, void *options) {
    (void)options;
    for (size_t i = 0; i < cli->words.count; i++) {
        const char *id = cli->words.items[i];
        Json *run = NULL;
        Result result = api_post(cli, api_path(cli, "/v1/runs/%s/cancel", id), NULL, &run);
        if (failed(result))
            print_failure(cli, result);
        else
            print_outcome(cli, run, "Run %s is %s.", id, json_get_text(run, "state"));
    }
    return ok();
}

const Command runs_command = {
    "runs",
    "List, inspect and cancel runs.",
    list,
    FLAGS(flags, Options),
    .examples = "capgate runs --state paused\ncapgate runs show run_8f3k2m",
    .subcommands =
        (const Command[]){
            {"list", "List runs, newest first.", list, FLAGS(flags, Options),
             .examples = "capgate runs list --search invoice-1037"},
            {"show", "Show one run.", show, "RUN", .examples = "capgate runs show run_8f3k2m"},
            {"files", "List the files of a run's workspace.", files, "RUN", FLAGS(files_flags, Options),
             .examples = "capgate runs files run_8f3k2m"},
            {"cancel", "End runs and stop their ops.", cancel, "RUN...",
             .examples = "capgate runs cancel run_8f3k2m"},
            {0},
        },
};
