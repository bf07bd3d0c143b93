/* capgate runs: list, inspect and cancel runs. */
#include "cli/api.h"
#include "cli/print.h"

static const Flag flags[] = {
    {"state", FLAG_TEXT, offsetof(ViewOptions, state), "STATE",
     "active, paused, finished, cancelled, failed or all.", "all"},
    {"specialist", FLAG_TEXT, offsetof(ViewOptions, specialist), "NAME", "Only this specialist's runs."},
    {"search", FLAG_TEXT, offsetof(ViewOptions, search), "TEXT",
     "Part of an id, a correlation id, a label or whom the run acts for, in any case."},
    {"since", FLAG_TIME, offsetof(ViewOptions, since), "WHEN",
     "Begun at or after this RFC 3339 time, or this long ago (15m, 2d)."},
    {"until", FLAG_TIME, offsetof(ViewOptions, until), "WHEN", "Begun before this time."},
    {"ending", FLAG_TEXT, offsetof(ViewOptions, ending), "KIND",
     "With an op that ended so: denied, failed or unknown."},
    LIMIT_FLAG(ViewOptions),
    {0},
};

static const Flag files_flags[] = {LIMIT_FLAG(ViewOptions), {0}};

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

static const View list_view = {"/v1/runs", "runs", run_columns, "No runs."};

static const View show_view = {"/v1/runs/%s"};

static const View files_view = {"/v1/runs/%s/files?limit=1000", "files", file_columns, "No files."};

static Result cancel(Cli *cli) {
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
    SHOWS(list_view),
    FLAGS(flags, ViewOptions),
    .examples = "capgate runs --state paused\ncapgate runs show run_8f3k2m",
    .subcommands =
        (const Command[]){
            {"list", "List runs, newest first.", SHOWS(list_view), FLAGS(flags, ViewOptions),
             .examples = "capgate runs list --search invoice-1037"},
            {"show", "Show one run.", SHOWS(show_view), "RUN", .examples = "capgate runs show run_8f3k2m"},
            {"files", "List the files of a run's workspace.", SHOWS(files_view), "RUN",
             FLAGS(files_flags, ViewOptions), .examples = "capgate runs files run_8f3k2m"},
            {"cancel", "End runs and stop their ops.", cancel, "RUN...",
             .examples = "capgate runs cancel run_8f3k2m"},
            {0},
        },
};
