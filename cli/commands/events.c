/* capgate events: read and follow an org's ledger. */
#include "cli/api.h"
#include "cli/csv.h"
#include "cli/print.h"
#include "lib/base/clock.h"

#include <stdio.h>
#include <string.h>

#define PAGE_SIZE 1000
#define RECONNECT_MS 250
/* The gateway speaks at least every 15 seconds. */
#define SILENCE_MS MINUTE_MS

typedef struct {
    const char *run, *op, *type, *reason;
    int64_t since, until, after, limit, last;
    bool follow, csv;
} Options;

static const Flag flags[] = {
    {"run", FLAG_TEXT, offsetof(Options, run), "ID", "Only this run's events."},
    {"op", FLAG_TEXT, offsetof(Options, op), "ID", "Only events of the op with this id."},
    {"type", FLAG_TEXT, offsetof(Options, type), "TYPE",
     "One type, or with a final dot a family: `sandbox.`."},
    {"reason", FLAG_TEXT, offsetof(Options, reason), "REASON", "Only events with this reason."},
    {"since", FLAG_TIME, offsetof(Options, since), "WHEN",
     "From this RFC 3339 time, or this long ago (15m, 2d)."},
    {"until", FLAG_TIME, offsetof(Options, until), "WHEN", "Before this time."},
    {"after", FLAG_NUMBER, offsetof(Options, after), "POSITION", "Only events past this position."},
    {"last", FLAG_NUMBER, offsetof(Options, last), "N", "Begin with the Nth match from the end."},
    LIMIT_FLAG(Options),
    {"follow", FLAG_SWITCH, offsetof(Options, follow), NULL, "Keep printing events as they come."},
    {"csv", FLAG_SWITCH, offsetof(Options, csv), NULL, "Print CSV that is safe to open in a spreadsheet."},
    {0},
};

static const TableColumn columns[] = {
    {"POSITION", "/position"},
    {"TIME", "/time"},
    {"TYPE", "/type"},
    {"RUN", "/runId"},
    {"OP", "/tool|/op"},
    {"ACTOR", "/actor/name"},
    {"OUTCOME", "/reason|/httpStatus|/exitCode|/decision"},
    {0},
};

/* A last column, `other`, holds the rest of the event as JSON. */
static const char *const csv_members[] = {
    "position", "time",       "org",           "type",       "runId",      "opId",
    "op",       "tool",       "onBehalfOf",    "decision",   "ruleId",     "reason",
    "exitCode", "durationMs", "correlationId", "runnerHash", "policyHash", "manifestHash",
};

typedef struct {
    Table *table; /* NULL for CSV */
    int64_t position;
    int64_t wanted;
} Listing;

static void print_csv_heading(void) {
    for (size_t i = 0; i < COUNT(csv_members); i++)
        printf("%s,", csv_members[i]);
    printf("actor,actorRole,other\r\n");
}

static void print_csv_row(const Json *event) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_BUFFER Buffer row = buffer_new(BUFFER_ROOMY);
    Json *other = json_clone(arena, event);
    for (size_t i = 0; i < COUNT(csv_members); i++) {
        csv_write_cell(&row, json_get(event, csv_members[i]));
        buffer_append_byte(&row, ',');
        json_remove(other, csv_members[i]);
    }
    csv_write_cell(&row, json_find(event, "/actor/name"));
    buffer_append_byte(&row, ',');
    csv_write_cell(&row, json_find(event, "/actor/role"));
    buffer_append_byte(&row, ',');
    json_remove(other, "actor");
    csv_write_cell(&row, json_count(other) > 0 ? other : NULL);
    printf("%s\r\n", buffer_bytes(&row).data);
}

static Result note_position(Cli *cli, const Json *event, void *position) {
    (void)cli;
    *(int64_t *)position = json_int_or(json_get(event, "position"), 0);
    return ok();
}

static Result show(Cli *cli, const Json *event, void *context) {
    Listing *listing = context;
    if (listing->table)
        table_add(listing->table, event);
    else
        print_csv_row(event);
    listing->wanted--;
    return note_position(cli, event, &listing->position);
}

static Result flush(const Listing *listing) {
    if (listing->table)
        table_flush(listing->table);
    return fflush(stdout) == 0 && !ferror(stdout) ? ok() : fail_errno("writing the events");
}

/* The filters as a query string, from its "?" on. */
static Result make_query(Cli *cli, const Options *options, const char **query) {
    const char *org = NULL;
    *query = api_query(cli, "", "runId", options->run);
    *query = api_query(cli, *query, "opId", options->op);
    *query = api_query(cli, *query, "type", options->type);
    *query = api_query(cli, *query, "reason", options->reason);
    *query = api_query_time(cli, *query, "since", options->since);
    *query = api_query_time(cli, *query, "until", options->until);
    TRY(api_org(cli, &org));
    *query = api_query(cli, *query, "org", org);
    return ok();
}

static const char *page_path(Cli *cli, const char *query, int64_t after, int64_t wanted) {
    return text_format(cli->arena, "/v1/events%s&after=%ld&limit=%ld", query, after,
                       wanted < PAGE_SIZE ? wanted : PAGE_SIZE);
}

/* Shows the whole lines at the front of `unread`, and takes them off it. */
static Result show_lines(Cli *cli, Buffer *unread, Listing *listing) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *end = memrchr(unread->data, '\n', unread->size);
    size_t whole = end ? (size_t)(end - unread->data) + 1 : 0;
    for (Bytes rest = {unread->data, whole}, line; listing->wanted > 0 && bytes_split(&rest, '\n', &line);) {
        Json *event = NULL;
        if (!bytes_starts_with(line, "data:"))
            continue;
        TRY(json_parse(arena, bytes_slice(line, strlen("data:"), line.size), &event));
        TRY(show(cli, event, listing));
    }
    buffer_consume(unread, whole);
    return flush(listing);
}

/* Ok when the connection is merely lost. *connected says whether the gateway had accepted it. */
static Result read_stream(Cli *cli, const char *query, Listing *listing, bool *connected) {
    CLI_SCRATCH(cli);
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply reply;
    TRY(api_stream(cli, text_format(cli->arena, "/v1/events/stream%s&after=%ld", query, listing->position),
                   SILENCE_MS, &stream));
    if (failed(http_await_reply(stream, &reply)) || reply.status >= 500 || reply.status == 429)
        return ok();
    if (reply.status != 200) { /* a page is refused for the same reason, and says it */
        TRY(api_get(cli, page_path(cli, query, listing->position, 1), NULL));
        return fail(REASON_INVALID_REPLY, "the event stream was refused with status %d", reply.status);
    }
    *connected = true;
    AUTO_BUFFER Buffer unread = buffer_new(64 * MIB);
    for (Bytes piece; listing->wanted > 0 && succeeded(http_read(stream, &piece)) && piece.size > 0;) {
        buffer_append(&unread, piece);
        TRY(buffer_check(&unread, "an event"));
        TRY(show_lines(cli, &unread, listing));
    }
    return ok();
}

static Result follow(Cli *cli, const char *query, Listing *listing) {
    TRY(flush(listing));
    for (bool away = false; listing->wanted > 0;) {
        bool connected = false;
        TRY(read_stream(cli, query, listing, &connected));
        if (!connected && !away)
            print_notice(cli, "The gateway is out of reach; no event will be missed when it is back.");
        away = !connected;
        if (listing->wanted > 0 && !task_sleep(cli->loop, RECONNECT_MS))
            break;
    }
    return ok();
}

static Result list(Cli *cli) {
    const Options *options = cli->options;
    if (options->csv && (cli->json || cli->table))
        return fail(REASON_USAGE, "choose one of --csv, --json and --table");
    const char *query = NULL;
    TRY(make_query(cli, options, &query));
    Listing listing = {options->csv ? NULL : table_new(cli, columns), options->after,
                       options->limit > 0 ? options->limit : INT64_MAX};
    if (options->last > 0) {
        int64_t first = options->after + 1;
        const char *backwards =
            api_query(cli, page_path(cli, query, options->after, options->last), "order", "newest");
        TRY(api_each(cli, backwards, "events", options->last, note_position, &first));
        listing.position = first - 1;
    }
    if (options->csv)
        print_csv_heading();
    TRY(api_each(cli, page_path(cli, query, listing.position, listing.wanted), "events", options->limit, show,
                 &listing));
    if (options->follow)
        return follow(cli, query, &listing);
    if (listing.table)
        table_finish(listing.table, "No events.");
    return flush(&listing);
}

const Command events_command = {
    "events",
    "Read the ledger's events, oldest first.",
    list,
    FLAGS(flags, Options),
    .examples = "capgate events --last 20 --follow\n"
                "capgate events --type capability.denied --since 2h\n"
                "capgate events --csv > events.csv",
};
