/* capgate sessions: the sandboxes that last from op to op. */
#include "cli/api.h"
#include "cli/print.h"

typedef struct {
    bool browser;
} Options;

static const Flag list_flags[] = {
    {"run", FLAG_TEXT, offsetof(ViewOptions, run), "ID", "Only this run's sessions."},
    LIMIT_FLAG(ViewOptions),
    {0},
};

static const Flag close_flags[] = {
    {"browser", FLAG_SWITCH, offsetof(Options, browser), NULL, "The browser session of that name."},
    {0},
};

static const TableColumn columns[] = {
    {"RUN", "/runId"},     {"SESSION", "/id"},      {"KIND", "/kind"},          {"SPECIALIST", "/specialist"},
    {"WORKER", "/worker"}, {"OPENED", "/openedAt"}, {"CLOSED BY", "/closedBy"}, {0},
};

static const View list_view = {"/v1/sessions", "sessions", columns, "No session is open."};

static Result close_session(Cli *cli) {
    const Options *options = cli->options;
    const char *run_id = cli->words.items[0], *id = cli->words.items[1];
    const char *path = api_path(cli, "/v1/runs/%s/sessions/%s/close", run_id, id);
    TRY(api_post(cli, api_query(cli, path, "kind", options->browser ? "browser" : NULL), NULL, NULL));
    print_outcome(cli, NULL, "Session %s of %s is closing.", id, run_id);
    return ok();
}

const Command sessions_command = {
    "sessions",
    "List or close the sandboxes that last from op to op.",
    SHOWS(list_view),
    FLAGS(list_flags, ViewOptions),
    .subcommands =
        (const Command[]){
            {"list", "List open sessions, newest first.", SHOWS(list_view), FLAGS(list_flags, ViewOptions),
             .examples = "capgate sessions list --run run_8f3k2m"},
            {"close", "End a session's processes. Its files are kept, and its run goes on.",
             .run = close_session, "RUN SESSION", FLAGS(close_flags, Options),
             .examples = "capgate sessions close run_8f3k2m default"},
            {0},
        },
};
