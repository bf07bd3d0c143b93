/* capgate migrate: create or upgrade the database's schema. */
#include "lib/store/migrate.h"
#include "cli/context.h"
#include "cli/print.h"

typedef struct {
    const char *database_url; /* NULL: the context's */
    const char *password_file;
    const char *gateway_password_file;
    bool dry_run;
} Options;

static const Flag flags[] = {
    {"database-url", FLAG_TEXT, offsetof(Options, database_url), "URL",
     "As a login that owns the database and may create roles; by default context.json's databaseUrl."},
    {"database-password-file", FLAG_TEXT, offsetof(Options, password_file), "FILE", "That login's password."},
    {"gateway-password-file", FLAG_TEXT, offsetof(Options, gateway_password_file), "FILE",
     "Also give the login capgate_gateway this password."},
    {"dry-run", FLAG_SWITCH, offsetof(Options, dry_run), NULL, "Only list what is missing."},
    {0},
};

static Result connect_as_owner(Cli *cli, const Options *options, Db **db) {
    const char *url = options->database_url;
    const CliContext *context = NULL;
    if (!url && succeeded(context_load(cli, &context)))
        url = context->database_url;
    if (!url)
        return fail(REASON_USAGE, "name the database with --database-url or CAPGATE_DATABASE_URL");
    AUTO_SECRET Secret *password = NULL;
    if (options->password_file)
        TRY(secret_read(options->password_file, &password));
    return db_open(cli->loop, &(DbOptions){.url = url, .password = password}, db);
}

static Result upgrade(Db *db, Arena *arena, const Options *options, Texts *applied) {
    AUTO_SECRET Secret *gateway_password = NULL;
    if (options->gateway_password_file)
        TRY(secret_read(options->gateway_password_file, &gateway_password));
    TRY(migrate_apply(db, arena, applied));
    return gateway_password ? migrate_set_gateway_password(db, gateway_password) : ok();
}

static Result migrate(Cli *cli) {
    const Options *options = cli->options;
    Db *db = NULL;
    Texts migrations;
    TRY(connect_as_owner(cli, options, &db));
    Result result = options->dry_run ? migrate_missing(db, cli->arena, &migrations)
                                     : upgrade(db, cli->arena, options, &migrations);
    db_close(db);
    TRY(result);
    Json *outcome = json_new_object(cli->arena);
    json_set(outcome, options->dry_run ? "missing" : "applied", json_new_texts(cli->arena, migrations));
    if (migrations.count == 0)
        print_outcome(cli, outcome, "The schema is up to date.");
    else
        print_outcome(cli, outcome, "%s %s.", options->dry_run ? "Would apply" : "Applied",
                      texts_join(cli->arena, migrations, ", "));
    return ok();
}

const Command migrate_command = {
    "migrate",
    "Create or upgrade the database's schema.",
    migrate,
    FLAGS(flags, Options),
    .flags_from_environment = true,
    .details = "Applies everything that is missing, or nothing. It is safe to repeat, and to run from two "
               "places at once.",
    .examples = "capgate migrate --database-url postgresql://admin@db.example/capgate \\\n"
                "    --database-password-file admin.password --gateway-password-file gateway.password",
};
