/* capgate audit: from an invoice number, or any other audit key, to the ops that carried it. */
#include "cli/api.h"
#include "cli/print.h"
#include "cli/proof.h"

typedef struct {
    const char *key;
    int64_t limit;
    bool all_orgs;
} Options;

/* It is absent if the caller's role may not read it, or it has been erased. */
static const Json *request_of(Cli *cli, const Json *match) {
    const char *run = json_get_text(match, "runId"), *op = json_get_text(match, "opId");
    const char *org = json_get_text(match, "org");
    Json *shown = NULL;
    if (!run || !op || !org ||
        failed(api_get(cli, api_path(cli, "/v1/runs/%s/ops/%s?org=%s", run, op, org), &shown)))
        return NULL;
    return json_get(shown, "request");
}

static Result find(Cli *cli) {
    const Options *options = cli->options;
    const char *limit = text_format(cli->arena, "%ld", options->limit);
    const char *path = api_path(cli, "/v1/audit?value=%s&limit=%s", cli->words.items[0], limit);
    Json *reply = NULL;
    if (options->all_orgs)
        path = api_every_org(cli, path);
    TRY(api_get(cli, api_query(cli, path, "key", options->key), &reply));
    const Json *matches = json_get(reply, "matches");
    for (size_t i = 0; i < json_count(matches); i++) {
        Json *match = json_at(matches, i);
        const Json *request = request_of(cli, match);
        json_set(match, "request", request);
        print_outcome(
            cli, match, "%s%s", i ? "\n" : "",
            story_text(cli->arena, match, request ? json_compact(cli->arena, request) : (Bytes){0}));
    }
    if (!json_count(matches))
        print_notice(cli, "No op carried that audit key%s.",
                     options->all_orgs ? "" : "; --all-orgs searches each of your orgs");
    if (json_truth(json_get(reply, "truncated")))
        print_notice(cli, "These are the newest %s; raise --limit or give --audit-key for others.", limit);
    return ok();
}

static const Flag flags[] = {
    {"audit-key", FLAG_TEXT, offsetof(Options, key), "NAME", "Only under this name in a tool's auditKeys."},
    {"limit", FLAG_NUMBER, offsetof(Options, limit), "N", "At most 1000.", .fallback = "100"},
    EVERY_ORG_FLAG(Options),
    {0},
};

const Command audit_command = {
    "audit",
    "Search the ledger by the keys that tools declare.",
    .subcommands =
        (const Command[]){
            {"find", "Show each op that carried a value: who approved it, and what ran.", find, "VALUE",
             FLAGS(flags, Options),
             .details = "The value is matched exactly. `capgate receipt` then proves an op.",
             .examples = "capgate audit find INV-1042 --audit-key invoice"},
            {0},
        },
};
