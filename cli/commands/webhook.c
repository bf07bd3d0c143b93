#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/secret.h"

#include <unistd.h>

typedef struct {
    const char *url;
    bool slack;
    const char *secret_file;
    Texts types;
    bool allow_private_address;
} Options;

static const Flag set_flags[] = {
    {"url", FLAG_TEXT, offsetof(Options, url), "URL",
     "Leave it out to give a secret URL, such as Slack's, on stdin."},
    {"slack", FLAG_SWITCH, offsetof(Options, slack), NULL, "It is a Slack incoming webhook."},
    {"secret-file", FLAG_TEXT, offsetof(Options, secret_file), "FILE",
     "A whsec_ secret of your own; by default one is made."},
    {"type", FLAG_TEXTS, offsetof(Options, types), "TYPE",
     "A type of notice to send, or with a final dot a family: `approval.`."},
    {"allow-private-address", FLAG_SWITCH, offsetof(Options, allow_private_address), NULL,
     "It may be on a private network, and plain HTTP there."},
    {0},
};

static Result set_from(Json *body, const char *field, const char *source) {
    AUTO_SECRET Secret *secret = NULL;
    TRY(in_context(secret_read(source, &secret), "the %s", field));
    json_set_bytes(body, field, bytes_trim(secret_reveal(secret)));
    return ok();
}

static Result set(Cli *cli) {
    const Options *options = cli->options;
    const char *name = cli->words.items[0];
    Json *body = JSON_OF(cli->arena, {"kind", options->slack ? "slack" : "standard"}, {"url", options->url}),
         *reply = NULL;
    json_set(body, "types", json_new_texts(cli->arena, options->types));
    json_set_bool(body, "allowPrivateAddress", options->allow_private_address);
    if (!options->url && isatty(STDIN_FILENO))
        print_notice(cli, "Paste the URL, then press Enter and Ctrl-D.");
    if (!options->url)
        TRY(set_from(body, "url", "-"));
    if (options->secret_file)
        TRY(set_from(body, "secret", options->secret_file));
    TRY(api_call(cli, "PUT", api_path(cli, "/v1/webhooks/%s", name), body, &reply));
    const char *secret = json_get_text(reply, "secret");
    print_outcome(cli, reply, "Webhook %s is set.%s%s", name,
                  secret ? " Its signing secret is shown only now:\n" : "", secret ? secret : "");
    return ok();
}

static const TableColumn columns[] = {{"NAME", "/name"},
                                      {"KIND", "/kind"},
                                      {"ORIGIN", "/origin"},
                                      {"TYPES", "/types"},
                                      {"DISABLED", "/disabled"},
                                      {"WAITING", "/waiting"},
                                      {"DELIVERED", "/deliveredAt"},
                                      {"ERROR", "/lastError"},
                                      {0}};
static const View list_view = {"/v1/webhooks", "webhooks", columns, "No webhooks."};

static Result act(Cli *cli, const char *method, const char *suffix, const char *outcome) {
    const char *name = cli->words.items[0];
    TRY(api_call(cli, method, text_format(cli->arena, "%s%s", api_path(cli, "/v1/webhooks/%s", name), suffix),
                 NULL, NULL));
    print_outcome(cli, JSON_OF(cli->arena, {"name", name}), "%s", outcome);
    return ok();
}

static Result test(Cli *cli) {
    return act(cli, "POST", "/test",
               "A test notice is on its way; `capgate webhook list` shows how it went.");
}

static Result forget(Cli *cli) {
    return act(cli, "DELETE", "", "Removed.");
}

const Command webhook_command = {
    "webhook",
    "Choose where notices of approvals and checkpoints go.",
    SHOWS(list_view),
    .subcommands =
        (const Command[]){
            {"set", "Add or replace a webhook.", set, "NAME", FLAGS(set_flags, Options),
             .examples = "capgate webhook set pager --url https://hooks.example/capgate\n"
                         "capgate webhook set chat --slack < slack-url.txt"},
            {"list", "List webhooks, and how their deliveries stand.", SHOWS(list_view),
             .examples = "capgate webhook list"},
            {"test", "Send a test notice.", test, "NAME", .examples = "capgate webhook test chat"},
            {"remove", "Remove a webhook and its undelivered notices.", forget, "NAME",
             .examples = "capgate webhook remove chat"},
            {0}},
};
