#include "cli/api.h"
#include "cli/connect.h"
#include "cli/context.h"
#include "cli/local.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "proxy/keyring.h"

#include <termios.h>
#include <unistd.h>

typedef struct {
    const char *specialist;
    const char *person;
    Texts origins;
    int64_t wait_ms;
} Options;

#define SPECIALIST_FLAG \
    { \
        "specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME", \
            "That specialist's own, which it uses in place of the org's." \
    }

#define PERSON_FLAG(help) \
    { "person", FLAG_TEXT, offsetof(Options, person), "WHO", help }
#define OWN_HELP "That person's own: yours, or for an admin anyone's."

static const Flag owner_flags[] = {SPECIALIST_FLAG, PERSON_FLAG(OWN_HELP), {0}};
static const Flag list_flags[] = {PERSON_FLAG("Only that person's."), {0}};
static const Flag set_flags[] = {
    {"origin", FLAG_TEXTS, offsetof(Options, origins), "URL",
     "Where it may be sent (default: the origins of the tools that now name it)."},
    SPECIALIST_FLAG,
    PERSON_FLAG(OWN_HELP),
    {0},
};

static const Flag connect_flags[] = {
    PERSON_FLAG("Make the link for this person; only an admin names another."),
    {"wait", FLAG_DURATION, offsetof(Options, wait_ms), "TIME", "How long to wait; 0s only prints the link.",
     .fallback = "15m"},
    {0},
};

static Result read_value(Cli *cli, Secret **value) {
    struct termios before;
    if (tcgetattr(STDIN_FILENO, &before) < 0)
        return secret_read("-", value);
    struct termios hidden = before;
    hidden.c_lflag &= ~(tcflag_t)ECHO;
    print_notice(cli, "Type or paste the value, then Enter and Ctrl-D. It is not shown.");
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden);
    Result result = secret_read("-", value);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
    return result;
}

static Result set(Cli *cli) {
    const Options *options = cli->options;
    /* A deployment that `capgate agent` started has stopped again by the time that its advice is followed. */
    if (file_exists(context_path(cli, "users.lock")))
        TRY(local_share(cli));
    AUTO_SECRET Secret *value = NULL;
    TRY(in_context(read_value(cli, &value), "reading the value from stdin"));
    Json *body = json_new_object(cli->arena), *reply;
    json_set_bytes(body, "value", secret_reveal(value));
    json_set_text(body, "specialist", options->specialist);
    json_set_text(body, "person", options->person);
    json_set(body, "origins", json_new_texts(cli->arena, options->origins));
    TRY(api_call(cli, "PUT", api_path(cli, "/v1/secrets/%s", cli->words.items[0]), body, &reply));
    Texts origins = {0};
    for (size_t i = 0; i < json_count(json_get(reply, "origins")); i++)
        PUSH(cli->arena, &origins, json_text(json_at(json_get(reply, "origins"), i)));
    print_outcome(cli, reply, "Set version %lld of %s. It is sent only to %s.",
                  (long long)json_int_or(json_get(reply, "version"), 0), cli->words.items[0],
                  texts_join(cli->arena, origins, ", "));
    return ok();
}

static Result connect_account(Cli *cli) {
    const Options *options = cli->options;
    if (file_exists(context_path(cli, "users.lock")))
        TRY(local_share(cli));
    return account_connect(cli, cli->words.items[0], options->person, options->wait_ms);
}

static Result list(Cli *cli) {
    static const TableColumn columns[] = {{"NAME", "/name"},       {"SPECIALIST", "/specialist"},
                                          {"PERSON", "/person"},   {"STATE", "/state"},
                                          {"VERSION", "/version"}, {"ORIGINS", "/origins"},
                                          {"SET", "/createdAt"},   {"BY", "/createdBy"},
                                          {"ENDED", "/endedAt"},   {0}};
    const char *path =
        cli->words.count ? api_path(cli, "/v1/secrets/%s", cli->words.items[0]) : "/v1/secrets";
    return print_list(cli, api_query(cli, path, "person", ((const Options *)cli->options)->person), "secrets",
                      0, columns, "No secrets.");
}

static Result erase(Cli *cli) {
    const Options *options = cli->options;
    const char *name = cli->words.items[0];
    const char *path =
        api_query(cli, api_path(cli, "/v1/secrets/%s", name), "specialist", options->specialist);
    TRY(api_call(cli, "DELETE", api_query(cli, path, "person", options->person), NULL, NULL));
    Json *outcome = JSON_OF(cli->arena, {"name", name});
    json_set_bool(outcome, "deleted", true);
    print_outcome(cli, outcome, "Erased %s.", name);
    return ok();
}

static Result add_key(Cli *cli) {
    const char *id;
    TRY(keyring_file_add(cli->arena, cli->words.items[0], &id));
    print_outcome(cli, JSON_OF(cli->arena, {"keyId", id}),
                  "Added the master key %s. Give every gateway this file, then run `capgate secret rekey`.",
                  id);
    return ok();
}

static Result rekey(Cli *cli) {
    Json *reply;
    TRY(api_post(cli, "/v1/master-key/rekey", NULL, &reply));
    const Json *unopened = json_get(reply, "unopened");
    print_outcome(cli, reply, "Sealed %lld secrets and %lld tokens anew under %s.%s",
                  (long long)json_int_or(json_get(reply, "secrets"), 0),
                  (long long)json_int_or(json_get(reply, "tokens"), 0), json_get_text(reply, "keyId"),
                  json_count(unopened) ? "" : " The older lines of the key file can now be deleted.");
    if (json_count(unopened))
        return fail(REASON_SECRET_UNAVAILABLE,
                    "These do not open under any key in the file, and must be set again: %s",
                    json_compact(cli->arena, unopened).data);
    return ok();
}

const Command secret_command = {
    "secret",
    "Set the credentials that tools use.",
    list,
    FLAGS(list_flags, Options),
    .subcommands =
        (const Command[]){
            {"set", "Store a value from stdin. It can never be read again.", set, "NAME",
             FLAGS(set_flags, Options),
             .details =
                 "A tool whose URL is on any other origin cannot use the secret until it is set again.",
             .examples = "capgate secret set crm < token.txt\ncapgate secret set crm --origin "
                         "https://crm.example < token.txt\n"
                         "capgate secret set crm --person ana@example.com < token.txt"},
            {"connect", "Print a link at which an account is connected by OAuth, and wait.", connect_account,
             "NAME", FLAGS(connect_flags, Options),
             .details =
                 "The link grants nothing: it works only for its own person, signed in to the dashboard.",
             .examples = "capgate secret connect crm"},
            {"list", "List secrets and their states, or one secret's versions.", list, "[NAME]",
             FLAGS(list_flags, Options), .examples = "capgate secret list nango"},
            {"remove", "Erase a secret.", erase, "NAME", FLAGS(owner_flags, Options),
             .examples = "capgate secret remove nango --org acme"},
            {"add-key", "Append a new master key to a gateway's --secrets-key file, or make the file.",
             add_key, "FILE", .examples = "capgate secret add-key keys/secrets.key"},
            {"rekey", "Seal every org's secrets under the newest master key.", rekey,
             .details = "Calls go on meanwhile. Every gateway must have the new key first; /readyz lists the "
                        "keys of each.",
             .examples = "capgate secret rekey"},
            {0}},
};
