/* capgate retention: how long contents are kept, legal holds, and erasing. */
#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/clock.h"

typedef struct {
    const char *contents, *files;
    const char *comment;
    bool keep_files, keep_contents;
} Options;

static const char *period_text(Cli *cli, const Json *periods, const char *name) {
    int64_t ms = json_int_or(json_get(periods, name), 0);
    if (!ms)
        return "for ever";
    return ms % DAY_MS ? text_format(cli->arena, "for %g s", (double)ms / SECOND_MS)
                       : text_format(cli->arena, "for %ld days", ms / DAY_MS);
}

static Result print_periods(Cli *cli, const Json *periods) {
    print_outcome(cli, periods, "After a run ends, requests and results are kept %s, and files %s.",
                  period_text(cli, periods, "contentsMs"), period_text(cli, periods, "filesMs"));
    return ok();
}

static Result show(Cli *cli) {
    Json *periods = NULL;
    TRY(api_get(cli, "/v1/retention", &periods));
    return print_periods(cli, periods);
}

static Result change(Json *periods, const char *name, const char *given) {
    int64_t ms = 0;
    if (text_equal(given, "forever"))
        json_remove(periods, name);
    else if (given && (failed(duration_parse(given, &ms)) || ms < 1))
        return fail(REASON_USAGE, "%s is no period; write one such as 90d, or forever", given);
    else if (given)
        json_set_int(periods, name, ms);
    return ok();
}

static Result set(Cli *cli) {
    const Options *options = cli->options;
    if (!options->contents && !options->files)
        return fail(REASON_USAGE, "give --contents, --files or both");
    Json *periods = NULL;
    TRY(api_get(cli, "/v1/retention", &periods));
    TRY(change(periods, "contentsMs", options->contents));
    TRY(change(periods, "filesMs", options->files));
    TRY(api_call(cli, "PUT", "/v1/retention", periods, &periods));
    return print_periods(cli, periods);
}

static Result hold(Cli *cli) {
    const Options *options = cli->options;
    const char *run = cli->words.count ? cli->words.items[0] : NULL;
    Json *body = JSON_OF(cli->arena, {"runId", run}, {"comment", options->comment}), *placed = NULL;
    TRY(api_post(cli, "/v1/holds", body, &placed));
    print_outcome(cli, placed, "%s keeps %s.", json_get_text(placed, "id"), run ? run : "the whole org");
    return ok();
}

static Result release(Cli *cli) {
    TRY(api_call(cli, "DELETE", api_path(cli, "/v1/holds/%s", cli->words.items[0]), NULL, NULL));
    print_outcome(cli, JSON_OF(cli->arena, {"released", cli->words.items[0]}), "Released %s.",
                  cli->words.items[0]);
    return ok();
}

static const Flag holds_flags[] = {LIMIT_FLAG(ViewOptions), {0}};

static const TableColumn holds_columns[] = {{"HOLD", "/id"},
                                            {"ORG", "/org"},
                                            {"RUN", "/runId"},
                                            {"PLACED", "/placedAt"},
                                            {"BY", "/placedBy"},
                                            {"COMMENT", "/comment"},
                                            {0}};
static const View holds_view = {"/v1/holds", "holds", holds_columns, "No legal holds."};

static Result erase(Cli *cli) {
    const Options *options = cli->options;
    if (options->keep_contents && options->keep_files)
        return fail(REASON_USAGE, "--keep-contents with --keep-files leaves nothing to erase");
    Json *body = JSON_OF(cli->arena, {"runId", cli->words.items[0]},
                         {"opId", cli->words.count > 1 ? cli->words.items[1] : NULL}),
         *erased = NULL;
    json_set_bool(body, "contents", !options->keep_contents);
    json_set_bool(body, "files", !options->keep_files);
    TRY(api_post(cli, "/v1/erasures", body, &erased));
    print_outcome(cli, erased, "Erased the contents of %ld ops, and %ld artifacts.",
                  json_int_or(json_get(erased, "opsErased"), 0),
                  json_int_or(json_get(erased, "artifactsErased"), 0));
    return ok();
}

static const Flag set_flags[] = {
    {"contents", FLAG_TEXT, offsetof(Options, contents), "TIME",
     "For requests and results: such as 180d, or forever."},
    {"files", FLAG_TEXT, offsetof(Options, files), "TIME", "For artifacts and workspaces."},
    {0},
};
static const Flag hold_flags[] = {
    {"comment", FLAG_TEXT, offsetof(Options, comment), "TEXT", "For which matter.", .required = true},
    {0},
};
static const Flag erase_flags[] = {
    {"keep-contents", FLAG_SWITCH, offsetof(Options, keep_contents), NULL, "Erase only files."},
    {"keep-files", FLAG_SWITCH, offsetof(Options, keep_files), NULL, "Erase only requests and results."},
    {0},
};

const Command retention_command = {
    "retention",
    "Say how long requests, results and files are kept; hold or erase them.",
    show,
    .details = "Events are never erased, so the ledger and its receipts still verify.",
    .subcommands =
        (const Command[]){
            {"show", "Show the org's periods.", show, .examples = "capgate retention show --org acme"},
            {"set", "Change them, for runs that have ended already too.", set, FLAGS(set_flags, Options),
             .examples = "capgate retention set --contents 365d --files 90d"},
            {"erase", "Erase an ended run, or one op of it, for good.", erase, "RUN [OP]",
             FLAGS(erase_flags, Options), .examples = "capgate retention erase run_8f3k2m --keep-files"},
            {"hold", "Keep a run, or without one the whole org, from any erasure.", hold, "[RUN]",
             FLAGS(hold_flags, Options), .examples = "capgate retention hold --comment 'Case 24-117.'"},
            {"holds", "List the legal holds in force.", SHOWS(holds_view), FLAGS(holds_flags, ViewOptions),
             .examples = "capgate retention holds"},
            {"release", "End a legal hold.", release, "HOLD",
             .examples = "capgate retention release hold_4n7w"},
            {0},
        },
};
