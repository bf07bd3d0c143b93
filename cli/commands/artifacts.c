/* capgate artifacts: list and download what came into runs and what their ops produced. */
#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *run, *op, *kind, *out;
    int64_t limit;
} Options;

static const Flag list_flags[] = {
    {"run", FLAG_TEXT, offsetof(Options, run), "ID", "Only this run's artifacts."},
    {"op", FLAG_TEXT, offsetof(Options, op), "ID", "Only those of the op with this id."},
    {"kind", FLAG_TEXT, offsetof(Options, kind), "KIND",
     "input, output, stdout, stderr, log, screenshot, trace, validation_report or denial_report."},
    LIMIT_FLAG(Options),
    {0},
};

static const Flag get_flags[] = {
    {"out", FLAG_TEXT, offsetof(Options, out), "FILE", "Write to this file, not to stdout."},
    {0},
};

static const TableColumn columns[] = {
    {"ID", "/id"},
    {"RUN", "/runId"},
    {"KIND", "/kind"},
    {"NAME", "/path|/label"},
    {"VERSION", "/version"},
    {"SIZE", "/size"},
    {"HASH", "/contentHash"},
    {"LEVEL", "/redactionLevel"},
    {0},
};

static Result list(Cli *cli, void *given) {
    const Options *options = given;
    const char *path = api_query(cli, "/v1/artifacts?limit=1000", "runId", options->run);
    path = api_query(cli, path, "opId", options->op);
    path = api_query(cli, path, "kind", options->kind);
    return print_list(cli, path, "artifacts", options->limit, columns, "No artifacts.");
}

static Result show(Cli *cli, void *options) {
    (void)options;
    return print_fetched(cli, api_path(cli, "/v1/artifacts/%s", cli->words.items[0]));
}

/* The file appears only once it is whole, so a failure leaves what was there. */
static Result download_to(Cli *cli, const char *path, const char *name) {
    char *partial = text_format(cli->arena, "%s.XXXXXX", name);
    AUTO_CLOSE int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot write %s", name);
    Result result = api_download(cli, path, fd);
    if (succeeded(result) && rename(partial, name) != 0)
        result = fail_errno("cannot write %s", name);
    if (failed(result))
        unlink(partial);
    return result;
}

static Result get(Cli *cli, void *given) {
    const Options *options = given;
    const char *path = api_path(cli, "/v1/artifacts/%s/content", cli->words.items[0]);
    if (options->out)
        return download_to(cli, path, options->out);
    if (isatty(STDOUT_FILENO))
        return fail(REASON_USAGE, "an artifact may hold bytes that a terminal acts on; give --out FILE, or "
                                  "pipe it into a pager");
    return api_download(cli, path, STDOUT_FILENO);
}

const Command artifacts_command = {
    "artifacts",
    "List and download runs' inputs and outputs.",
    list,
    FLAGS(list_flags, Options),
    .examples = "capgate artifacts --run run_8f3k2m\ncapgate artifacts get art_5d1q --out report.csv",
    .subcommands =
        (const Command[]){
            {"list", "List artifacts, oldest first.", list, FLAGS(list_flags, Options),
             .examples = "capgate artifacts list --run run_8f3k2m --kind output"},
            {"show", "Show one artifact's record.", show, "ID",
             .examples = "capgate artifacts show art_5d1q"},
            {"get", "Download an artifact's bytes.", get, "ID", FLAGS(get_flags, Options),
             .examples = "capgate artifacts get art_5d1q --out report.csv"},
            {0},
        },
};
