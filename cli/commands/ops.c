/* capgate ops: inspect a run's ops, and settle those whose outcome nobody knows. */
#include "base/file.h"
#include "cli/api.h"
#include "cli/print.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    bool open, happened, did_not_happen;
    const char *comment;
    int64_t after, limit;
} Options;

static const Flag list_flags[] = {
    {"open", FLAG_SWITCH, offsetof(Options, open), NULL, "Only ops that wait or run."},
    LIMIT_FLAG(Options),
    {0},
};

static const Flag unresolved_flags[] = {LIMIT_FLAG(Options), {0}};

static const Flag resolve_flags[] = {
    {"happened", FLAG_SWITCH, offsetof(Options, happened), NULL, "It took effect."},
    {"did-not-happen", FLAG_SWITCH, offsetof(Options, did_not_happen), NULL,
     "It did not, and may be sent again."},
    {"comment", FLAG_TEXT, offsetof(Options, comment), "TEXT", "How you found out."},
    {0},
};

static const Flag output_flags[] = {
    {"after", FLAG_NUMBER, offsetof(Options, after), "N", "Go on after this sequence number (see --json)."},
    {0},
};

static const TableColumn columns[] = {
    {"RUN", "/runId"},
    {"ID", "/id"},
    {"OP", "/tool|/op"},
    {"STATUS", "/status"},
    {"REASON", "/reason|/waitingFor"},
    {"RULE", "/ruleId"},
    {"CREATED", "/createdAt"},
    {0},
};

static Result list(Cli *cli, void *given) {
    const Options *options = given;
    const char *path = api_path(cli, "/v1/runs/%s/ops?limit=1000", cli->words.items[0]);
    return print_list(cli, api_query(cli, path, "open", options->open ? "true" : NULL), "ops", options->limit,
                      columns, "No ops.");
}

static Result show(Cli *cli, void *options) {
    (void)options;
    return print_fetched(cli, api_path(cli, "/v1/runs/%s/ops/%s", cli->words.items[0], cli->words.items[1]));
}

static void print_chunk(Cli *cli, const Json *chunk) {
    if (cli->json) {
        print_object(cli, chunk);
        return;
    }
    int fd = text_equal(json_get_text(chunk, "stream"), "stderr") ? STDERR_FILENO : STDOUT_FILENO;
    Bytes text = json_bytes(json_get(chunk, "text"));
    if (!isatty(fd)) {
        ignore(fd_write_all(fd, text));
        return;
    }
    for (const char *end; text.size; text = bytes_slice(text, (size_t)(end - text.data) + 1, SIZE_MAX)) {
        const char *newline = memchr(text.data, '\n', text.size);
        end = newline ? newline : text.data + text.size;
        const char *line = text_printable(cli->arena, bytes_slice(text, 0, (size_t)(end - text.data)));
        ignore(fd_write_all(fd, bytes_of(text_format(cli->arena, "%s%s", line, newline ? "\n" : ""))));
    }
}

static Result print_new_output(Cli *cli, int64_t *after, bool *done) {
    const char *path = api_path(cli, "/v1/runs/%s/ops/%s/output?waitMs=20000&after=%s", cli->words.items[0],
                                cli->words.items[1], text_format(cli->arena, "%lld", (long long)*after));
    Json *page = NULL;
    TRY(api_get(cli, path, &page));
    const Json *chunks = json_get(page, "chunks");
    for (size_t i = 0; i < json_count(chunks); i++) {
        print_chunk(cli, json_at(chunks, i));
        *after = json_int_or(json_get(json_at(chunks, i), "sequence"), *after);
    }
    *done = json_truth(json_get(page, "done"));
    return fflush(stdout) == 0 ? ok() : fail_errno("stdout");
}

static Result output(Cli *cli, void *given) {
    int64_t after = ((const Options *)given)->after;
    Arena *lasting = cli->arena;
    for (bool done = false; !done;) {
        AUTO_ARENA Arena *page = arena_new();
        cli->arena = page;
        Result printed = print_new_output(cli, &after, &done);
        cli->arena = lasting;
        TRY(printed);
    }
    return ok();
}

static Result unresolved(Cli *cli, void *given) {
    const Options *options = given;
    return print_list(cli, "/v1/unresolved-ops", "ops", options->limit, columns,
                      "No op waits to be resolved.");
}

static Result resolve(Cli *cli, void *given) {
    const Options *options = given;
    if (options->happened == options->did_not_happen)
        return fail(REASON_USAGE, "give one of --happened and --did-not-happen");
    const char *run_id = cli->words.items[0], *id = cli->words.items[1];
    Json *body = json_new_object(cli->arena), *op = NULL;
    json_set_text(body, "outcome", options->happened ? "happened" : "did_not_happen");
    json_set_text(body, "comment", options->comment);
    TRY(api_post(cli, api_path(cli, "/v1/runs/%s/ops/%s/resolve", run_id, id), body, &op));
    print_outcome(cli, op, "Recorded that op %s %s.", id, options->happened ? "happened" : "did not happen");
    return ok();
}

const Command ops_command = {
    "ops",
    "Inspect ops, and resolve those whose outcome is unknown.",
    .subcommands =
        (const Command[]){
            {"list", "List a run's ops, oldest first.", list, "RUN", FLAGS(list_flags, Options),
             .examples = "capgate ops list run_8f3k2m --open"},
            {"show", "Show an op with its request and result.", show, "RUN OP",
             .examples = "capgate ops show run_8f3k2m op_1"},
            {"output", "Follow what a live op prints, from its start, until it ends.", output, "RUN OP",
             FLAGS(output_flags, Options), .examples = "capgate ops output run_8f3k2m op_1"},
            {"unresolved", "List the outcome_unknown ops that nobody has resolved.", unresolved,
             FLAGS(unresolved_flags, Options), .examples = "capgate ops unresolved --org acme"},
            {"resolve", "Record how an outcome_unknown op really ended.", resolve, "RUN OP",
             FLAGS(resolve_flags, Options),
             .examples =
                 "capgate ops resolve run_8f3k2m op_4 --happened --comment 'Entry 1042 is in the books.'"},
            {0},
        },
};
