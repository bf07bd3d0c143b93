/* capgate token: people's tokens. */
#include "cli/api.h"
#include "cli/print.h"
#include "gateway/auth/tokens.h"
#include "gateway/frame/caller.h"
#include "lib/base/clock.h"

#include <string.h>

typedef struct {
    Texts roles;
    const char *lifetime; /* create: the gateway chooses unless it is given */
    int64_t lifetime_ms;
    const char *database_url;
    const char *password_file;
} Options;

static Result add_role(Cli *cli, const char *given, Json *roles) {
    Json *held = json_append_object(roles);
    const char *colon = strrchr(given, ':');
    const char *org = colon ? text_from(cli->arena, (Bytes){given, (size_t)(colon - given)}) : NULL;
    const char *role = colon ? colon + 1 : given;
    if (!role_from_name(role))
        return fail(REASON_USAGE, "--role must be one of: %s",
                    texts_join(cli->arena, texts_of(role_names + 1), ", "));
    if (!org)
        TRY(api_org(cli, &org));
    json_set_text(held, "org", org);
    json_set_text(held, "role", role);
    return ok();
}

static Result create(Cli *cli) {
    const Options *options = cli->options;
    Json *body = JSON_OF(cli->arena, {"person", cli->words.items[0]}), *token = NULL;
    if (options->lifetime) {
        int64_t lifetime_ms;
        Result parsed = duration_parse(options->lifetime, &lifetime_ms);
        if (failed(parsed))
            return fail(REASON_USAGE, "--lifetime: %s", parsed.message);
        json_set_int(body, "lifetimeMs", lifetime_ms);
    }
    Json *roles = json_set_array(body, "roles");
    for (size_t i = 0; i < options->roles.count; i++)
        TRY(add_role(cli, options->roles.items[i], roles));
    TRY(api_post(cli, "/v1/tokens", body, &token));
    print_outcome(cli, token, "%s", json_get_text(token, "token"));
    if (!cli->json)
        print_notice(cli, "This is %s, good until %s. It cannot be shown again.", json_get_text(token, "id"),
                     json_get_text(token, "expiresAt"));
    return ok();
}

/* The one token that no other token makes. */
static Result first_admin(Cli *cli) {
    const Options *options = cli->options;
    AUTO_SECRET Secret *password = NULL;
    if (options->password_file)
        TRY(secret_read(options->password_file, &password));
    Db *db = NULL;
    TRY(db_open(cli->loop, &(DbOptions){options->database_url, password}, &db));
    Secret *made = NULL;
    Result result = token_issue_first_admin(db, cli->arena, cli->words.items[0], options->lifetime_ms, &made);
    db_close(db);
    TRY(result);
    const char *token = secret_reveal(made).data;
    print_outcome(cli, JSON_OF(cli->arena, {"person", cli->words.items[0]}, {"token", token}), "%s", token);
    return ok();
}

static const TableColumn columns[] = {
    {"TOKEN", "/id"},     {"PERSON", "/person"},     {"ORG", "/org"},         {"ROLE", "/role"},
    {"BY", "/createdBy"}, {"EXPIRES", "/expiresAt"}, {"REVOKED", "/revoked"}, {0}};
static const View list_view = {"/v1/tokens", "tokens", columns, "No tokens."};

static const View whoami_view = {"/v1/me"};

static const Flag create_flags[] = {
    {"role", FLAG_TEXTS, offsetof(Options, roles), "[ORG:]ROLE",
     "admin, ops, expert, auditor or provisioner; the org * is every org.", .required = true},
    {"lifetime", FLAG_TEXT, offsetof(Options, lifetime), "TIME",
     "At most 366d; by default 30d, or what is left of the sign-in that your own token came from."},
    {0},
};

static const Flag list_flags[] = {
    {"issued-by", FLAG_TEXT, offsetof(ViewOptions, issued_by), "ID",
     "Only those that descend from this token."},
    LIMIT_FLAG(ViewOptions),
    {0},
};

static const Flag first_admin_flags[] = {
    {"database-url", FLAG_TEXT, offsetof(Options, database_url), "URL", "As the gateway's role.",
     .required = true},
    {"database-password-file", FLAG_TEXT, offsetof(Options, password_file), "FILE", "That role's password."},
    {"lifetime", FLAG_DURATION, offsetof(Options, lifetime_ms), "TIME", "At most 366d.", .fallback = "30d"},
    {0},
};

const Command token_command = {
    "token",
    "Give people tokens, and see who has one.",
    SHOWS(list_view),
    FLAGS(list_flags, ViewOptions),
    .subcommands =
        (const Command[]){
            {"create", "Print a new token that names a person and their roles.", create, "PERSON",
             FLAGS(create_flags, Options),
             .details = "Its holder puts it in a file and names that in CAPGATE_TOKEN_FILE or context.json.\n"
                        "End it with `capgate revoke token ID`.",
             .examples = "capgate token create approver@example.com --role acme:expert --role zenith:auditor "
                         "> token"},
            {"list", "List the tokens that have not expired.", SHOWS(list_view),
             FLAGS(list_flags, ViewOptions), .examples = "capgate token list"},
            {"whoami", "Show whom your own token names.", SHOWS(whoami_view),
             .examples = "capgate token whoami"},
            {"first-admin", "Make an admin of every org, straight on the database.", first_admin, "PERSON",
             FLAGS(first_admin_flags, Options), .flags_from_environment = true,
             .details = "For a new deployment, or one whose admins are locked out. The ledger records it.",
             .examples = "capgate token first-admin admin@example.com --database-url \"$URL\" > admin.token"},
            {0},
        },
};
