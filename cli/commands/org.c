/* capgate org: the tenants of a deployment. */
#include "cli/api.h"
#include "cli/print.h"

static Result create(Cli *cli) {
    for (size_t i = 0; i < cli->words.count; i++) {
        const char *name = cli->words.items[i];
        Json *body = JSON_OF(cli->arena, {"name", name}), *org = NULL;
        Result created = api_post(cli, "/v1/orgs", body, &org);
        if (failed(created))
            print_failure(cli, in_context(created, "%s", name));
        else
            print_outcome(cli, org,
                          json_truth(json_get(org, "created")) ? "Created %s." : "%s exists already.", name);
    }
    return ok();
}

static const TableColumn columns[] = {
    {"ORG", "/name"}, {"YOUR ROLE", "/role"}, {"CREATED", "/createdAt"}, {0}};
static const View list_view = {"/v1/orgs", "orgs", columns,
                               "No orgs; make one with `capgate org create NAME`."};

static const TableColumn specialists_columns[] = {
    {"ORG", "/org"}, {"SPECIALIST", "/name"}, {"MANIFEST", "/manifestHash"}, {"EXPIRES", "/expiresAt"}, {0}};
static const View specialists_view = {"/v1/specialists", "specialists", specialists_columns,
                                      "Nothing is published yet."};

const Command org_command = {
    "org",
    "Create and list client orgs.",
    SHOWS(list_view),
    .subcommands =
        (const Command[]){
            {"create", "Create orgs; fine if they exist.", create, "NAME...",
             .details = "Needs an admin of every org.", .examples = "capgate org create acme zenith"},
            {"list", "List the orgs in which you have a role.", SHOWS(list_view),
             .examples = "capgate org list"},
            {"specialists", "List each org's agent roles and their newest manifests.",
             SHOWS(specialists_view), .examples = "capgate org specialists"},
            {0},
        },
};
