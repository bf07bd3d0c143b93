/* capgate artifacts: list and download what came into runs and what their ops produced. */
#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const char *out;
} Options;

static const Flag list_flags[] = {
    {"run", FLAG_TEXT, offsetof(ViewOptions, run), "ID", "Only this run's artifacts."},
    {"op", FLAG_TEXT, offsetof(ViewOptions, op), "ID", "Only those of the op with this id."},
    {"kind", FLAG_TEXT, offsetof(ViewOptions, kind), "KIND",
     "input, output, stdout, stderr, log, screenshot, trace, validation_report or denial_report."},
    LIMIT_FLAG(ViewOptions),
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

static const View list_view = {"/v1/artifacts?limit=1000", "artifacts", columns, "No artifacts."};

static const View show_view = {"/v1/artifacts/%s"};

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

static Result get(Cli *cli) {
    const Options *options = cli->options;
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
    SHOWS(list_view),
    FLAGS(list_flags, ViewOptions),
    .examples = "capgate artifacts --run run_8f3k2m\ncapgate artifacts get art_5d1q --out report.csv",
    .subcommands =
        (const Command[]){
            {"list", "List artifacts, oldest first.", SHOWS(list_view), FLAGS(list_flags, ViewOptions),
             .examples = "capgate artifacts list --run run_8f3k2m --kind output"},
            {"show", "Show one artifact's record.", SHOWS(show_view), "ID",
             .examples = "capgate artifacts show art_5d1q"},
            {"get", "Download an artifact's bytes.", get, "ID", FLAGS(get_flags, Options),
             .examples = "capgate artifacts get art_5d1q --out report.csv"},
            {0},
        },
};
