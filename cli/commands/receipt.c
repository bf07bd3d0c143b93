/* capgate receipt: proof of one op. */
#include "lib/ledger/receipt.h"
#include "cli/api.h"
#include "cli/config/source.h"
#include "cli/print.h"
#include "cli/proof.h"
#include "lib/ledger/ending.h"

typedef struct {
    bool with_contents;
    Texts keys;
} Options;

static Result make(Cli *cli) {
    const Options *options = cli->options;
    const char *path = api_path(cli, "/v1/runs/%s/ops/%s/receipt", cli->words.items[0], cli->words.items[1]);
    Json *receipt = NULL;
    TRY(api_get(cli, api_query(cli, path, "contents", options->with_contents ? "true" : NULL), &receipt));
    print_object(cli, receipt);
    int64_t left_out = json_int_or(json_find(receipt, "/contents/filesLeftOut"), 0);
    if (left_out)
        print_notice(cli, "%ld files are too large or erased, and are in it by their hashes alone.",
                     left_out);
    return ok();
}

static Result verify(Cli *cli) {
    const Options *options = cli->options;
    const char *path = cli->words.count ? cli->words.items[0] : "-";
    PublicKeys keys;
    Bytes text;
    Receipt receipt;
    TRY(ledger_keys(cli, options->keys, &keys));
    TRY(source_read(cli->arena, path, (size_t)GIB, &text));
    TRY(in_context(shape_parse(cli->arena, &receipt_shape, text, &receipt), "this is not a receipt"));
    TRY(receipt_verify(cli->arena, &receipt, keys));

    Json *outcome = json_new_object(cli->arena);
    json_set_bool(outcome, "verified", true);
    json_set_bool(outcome, "withContents", receipt.contents != NULL);
    json_set(outcome, "summary", receipt.summary);
    json_set(outcome, "ending", ending_of_record(cli->arena, receipt.summary));
    Bytes request = receipt.contents ? receipt.contents->request : (Bytes){0};
    if (receipt.contents) {
        json_set_bytes(outcome, "request", request);
        json_set_bytes(outcome, "result", receipt.contents->result);
    }
    print_outcome(
        cli, outcome, "The receipt holds: %zu events in a signed ledger, and %zu input files by hash.\n%s",
        receipt.entries.count, receipt.inputs.count, story_text(cli->arena, receipt.summary, request));
    return ok();
}

static const Flag make_flags[] = {
    {"with-contents", FLAG_SWITCH, offsetof(Options, with_contents), NULL,
     "Add the request, the result and the files."},
    {0},
};
static const Flag verify_flags[] = {LEDGER_KEY_FLAG(Options), {0}};

const Command receipt_command = {
    "receipt",
    "Make or check proof of one op: who asked, who approved, what ran and what came out.",
    make,
    "RUN OP",
    FLAGS(make_flags, Options),
    .examples = "capgate receipt run_01jd3 op_2 --with-contents > receipt.json\n"
                "capgate receipt verify receipt.json --trust ledger.key.pub",
    .subcommands =
        (const Command[]){
            {"verify", "Check a receipt, with no gateway, and tell what it proves.", verify, "[FILE]",
             FLAGS(verify_flags, Options), .details = "Reads stdin if no file is named.",
             .examples = "capgate receipt verify receipt.json --trust ledger.key.pub"},
            {0},
        },
};
