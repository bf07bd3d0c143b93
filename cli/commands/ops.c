/* capgate ops: inspect a run's ops, and settle those whose outcome nobody knows. */
#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/file.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define RECONNECT_MS 250

typedef struct {
    bool open, happened, did_not_happen;
    const char *comment, *ending;
    int64_t after, limit;
} Options;

static const Flag list_flags[] = {
    {"open", FLAG_SWITCH, offsetof(Options, open), NULL, "Only ops that wait or run."},
    {"ending", FLAG_TEXT, offsetof(Options, ending), "KIND",
     "Only ops that ended so: denied, failed or unknown."},
    LIMIT_FLAG(Options),
    {0},
};

static const Flag unresolved_flags[] = {LIMIT_FLAG(ViewOptions), {0}};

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
    {"RUN", "/runId"},     {"ID", "/id"},       {"OP", "/tool|/op"},       {"ENDING", "/ending/text"},
    {"REASON", "/reason"}, {"RULE", "/ruleId"}, {"CREATED", "/createdAt"}, {0},
};

static const TableColumn story_columns[] = {
    {"ID", "/id"},
    {"CREATED", "/createdAt"},
    {"ENDING", "/ending/text"},
    {"WHY", "/reason|/ruleId"},
    {"WHAT", "/sentence|/tool|/op"},
    {0},
};

static Result list(Cli *cli) {
    const Options *options = cli->options;
    const char *path = api_path(cli, "/v1/runs/%s/ops?limit=1000", cli->words.items[0]);
    path = api_query(cli, path, "sentences", print_is_for_person(cli) ? "true" : NULL);
    path = api_query(cli, path, "ending", options->ending);
    return print_list(cli, api_query(cli, path, "open", options->open ? "true" : NULL), "ops", options->limit,
                      story_columns, "No ops.");
}

static const View show_view = {"/v1/runs/%s/ops/%s"};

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

static const char *const streams[] = {"stdout", "stderr"};

typedef struct {
    int64_t after;
    size_t printed[COUNT(streams)];
    bool answered; /* the gateway has, once */
    bool done;
} Following;

static Result print_new_output(Cli *cli, Following *following) {
    const char *path = api_path(cli, "/v1/runs/%s/ops/%s/output?waitMs=%s&after=%s", cli->words.items[0],
                                cli->words.items[1], following->answered ? "20000" : "0",
                                text_format(cli->arena, "%lld", (long long)following->after));
    Json *page = NULL;
    TRY(api_get(cli, path, &page));
    const Json *chunks = json_get(page, "chunks");
    for (size_t i = 0; i < json_count(chunks); i++) {
        const Json *chunk = json_at(chunks, i);
        print_chunk(cli, chunk);
        following->after = json_int_or(json_get(chunk, "sequence"), following->after);
        following->printed[text_equal(json_get_text(chunk, "stream"), streams[1])] +=
            json_bytes(json_get(chunk, "text")).size;
    }
    following->answered = true;
    following->done = json_truth(json_get(page, "done"));
    return fflush(stdout) == 0 ? ok() : fail_errno("stdout");
}

/* A brief op has no live output, and any op's goes when its run ends. The result has what was missed. */
static Result print_rest(Cli *cli, const Following *following) {
    Json *op = NULL;
    TRY(api_get(cli, api_path(cli, "/v1/runs/%s/ops/%s", cli->words.items[0], cli->words.items[1]), &op));
    for (size_t i = 0; i < COUNT(streams); i++) {
        Bytes whole = json_bytes(json_get(json_get(op, "result"), streams[i]));
        if (whole.size <= following->printed[i])
            continue;
        Json *chunk = JSON_OF(cli->arena, {"stream", streams[i]});
        json_set_bytes(chunk, "text", bytes_slice(whole, following->printed[i], SIZE_MAX));
        print_chunk(cli, chunk);
    }
    return ok();
}

static Result output(Cli *cli) {
    const Options *options = cli->options;
    Following following = {options->after};
    for (bool away = false; !following.done;) {
        CLI_SCRATCH(cli);
        Result printed = print_new_output(cli, &following);
        bool cut = following.answered && remote_failure_is_transient(printed);
        if (cut && !away)
            print_notice(cli, "The gateway is out of reach; the output will go on when it is back.");
        away = cut;
        if (!cut || !task_sleep(cli->loop, RECONNECT_MS))
            TRY(printed);
    }
    return options->after == 0 ? print_rest(cli, &following) : ok();
}

static const View unresolved_view = {"/v1/unresolved-ops", "ops", columns, "No op waits to be resolved."};

static Result resolve(Cli *cli) {
    const Options *options = cli->options;
    if (options->happened == options->did_not_happen)
        return fail(REASON_USAGE, "give one of --happened and --did-not-happen");
    const char *run_id = cli->words.items[0], *id = cli->words.items[1];
    Json *body = JSON_OF(cli->arena, {"outcome", options->happened ? "happened" : "did_not_happen"},
                         {"comment", options->comment}),
         *op = NULL;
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
            {"show", "Show an op with its request and result.", SHOWS(show_view), "RUN OP",
             .examples = "capgate ops show run_8f3k2m op_1"},
            {"output", "Follow what a program prints, from its start, until it ends.", output, "RUN OP",
             FLAGS(output_flags, Options), .examples = "capgate ops output run_8f3k2m op_1"},
            {"unresolved", "List the outcome_unknown ops that nobody has resolved.", SHOWS(unresolved_view),
             FLAGS(unresolved_flags, ViewOptions), .examples = "capgate ops unresolved --org acme"},
            {"resolve", "Record how an outcome_unknown op really ended.", resolve, "RUN OP",
             FLAGS(resolve_flags, Options),
             .examples =
                 "capgate ops resolve run_8f3k2m op_4 --happened --comment 'Entry 1042 is in the books.'"},
            {0},
        },
};
