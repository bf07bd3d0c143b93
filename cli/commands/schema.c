/* capgate schema: JSON Schemas for editors and validators. */
#include "cli/config/schemas.h"
#include "cli/print.h"

typedef struct {
    const char *out;
} Options;

static Result show(Cli *cli) {
    const Options *options = cli->options;
    if ((options->out != NULL) == (cli->words.count > 0))
        return fail(REASON_USAGE, "give --out FOLDER, or one of: %s",
                    texts_join(cli->arena, schema_names(cli->arena), ", "));
    Json *shown = json_new_object(cli->arena);
    if (options->out) {
        TRY(schemas_save(cli->arena, options->out));
        json_set_text(shown, "folder", options->out);
        print_outcome(cli, shown, "Wrote the schemas into %s.", options->out);
        return ok();
    }
    TRY(schema_named(cli->arena, cli->words.items[0], &shown));
    print_object(cli, shown);
    return ok();
}

static const Flag flags[] = {
    {"out", FLAG_TEXT, offsetof(Options, out), "FOLDER", "Write all of them there, as NAME.schema.json."},
    {0},
};

const Command schema_command = {
    "schema",
    "Print the JSON Schema of a manifest, policy, tool, org, op or evidence.",
    show,
    "[NAME]",
    FLAGS(flags, Options),
    .details =
        "An editor finds one through a file's \"$schema\", as in the files that `capgate init` writes.",
    .examples = "capgate schema op\ncapgate schema --out config/schemas",
};
