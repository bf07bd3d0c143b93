/* capgate revoke: stop something now. */
#include "certs/certificate.h"
#include "cli/api.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/wire/keys.h"

#include <sys/stat.h>

typedef struct {
    const char *comment;
    bool all_orgs;
    bool keep_issued;
} Options;

/* A key, a build or a certificate may be given as its file. A folder may well bear a worker's name. */
static Result subject_of(Cli *cli, const char *kind, const char **subject) {
    const char *given = *subject = cli->words.items[0];
    struct stat status;
    if (text_equal(kind, "token") || text_equal(kind, "manifest") || stat(given, &status) != 0 ||
        S_ISDIR(status.st_mode))
        return ok();
    if (text_equal(kind, "key")) {
        PublicKey key;
        TRY(public_key_load(given, &key));
        *subject = text_copy(cli->arena, key_id(key).text);
        return ok();
    }
    Bytes content;
    TRY(file_read(cli->arena, given, (size_t)GIB, &content));
    if (text_equal(kind, "certificate")) {
        Certificate certificate;
        TRY(in_context(certificate_parse(cli->arena, content, &certificate), "%s", given));
        *subject = text_copy(cli->arena, hash_text(certificate.fingerprint).text);
    } else {
        *subject = text_copy(cli->arena, hash_text(hash_of(content)).text);
    }
    return ok();
}

typedef struct {
    Arena *arena;
    const char *id;
    Texts *orgs;
} TokenSearch;

static Result note_org(Cli *cli, const Json *token, void *context) {
    (void)cli;
    const TokenSearch *search = context;
    if (text_equal(json_get_text(token, "id"), search->id))
        PUSH(search->arena, search->orgs, text_copy(search->arena, json_get_text(token, "org")));
    return ok();
}

/* A person's token is revoked in each org where it holds a role and the caller can see it. Only --org narrows
 * that: neither CAPGATE_ORG nor the folder's default may leave it alive elsewhere. */
static Result orgs_of_token(Cli *cli, const char *id, Texts *orgs) {
    const char *path = "/v1/tokens?limit=1000";
    return api_each(cli, cli->org_is_flag ? path : api_every_org(cli, path), "tokens", 0, note_org,
                    &(TokenSearch){cli->arena, id, orgs});
}

/* A key signs for every org, so without --org it is revoked in all of them, whatever CAPGATE_ORG says. */
static Result orgs_of(Cli *cli, const Options *options, const char *kind, const char *subject, Texts *orgs) {
    if (options->all_orgs || (text_equal(kind, "key") && !cli->org_is_flag)) {
        PUSH(cli->arena, orgs, "system");
        return ok();
    }
    if (text_equal(kind, "token"))
        TRY(orgs_of_token(cli, subject, orgs));
    if (!orgs->count) {
        const char *org = NULL;
        TRY(api_org(cli, &org));
        PUSH(cli->arena, orgs, org);
    }
    return ok();
}

static void show(Cli *cli, const Json *revocation) {
    size_t issued = json_count(json_get(revocation, "alsoRevoked"));
    print_outcome(cli, revocation, "Revoked %s %s in %s%s.", json_get_text(revocation, "kind"),
                  json_get_text(revocation, "subject"),
                  text_equal(cli->org, "system") ? "every org" : cli->org,
                  issued ? text_format(cli->arena, ", with %zu more that descend from it", issued) : "");
}

static Result revoke_kind(Cli *cli) {
    const Options *options = cli->options;
    const char *kind = cli->command->data, *subject = NULL;
    Texts orgs = {0};
    TRY(subject_of(cli, kind, &subject));
    TRY(orgs_of(cli, options, kind, subject, &orgs));
    Json *body = JSON_OF(cli->arena, {"kind", kind}, {"subject", subject}, {"comment", options->comment});
    json_set_bool(body, "keepIssued", options->keep_issued);
    for (size_t i = 0; i < orgs.count; i++) {
        Json *revocation = NULL;
        cli->org = orgs.items[i];
        Result result = api_post(cli, "/v1/revocations", body, &revocation);
        if (failed(result))
            print_failure(cli, result);
        else
            show(cli, revocation);
    }
    return ok();
}

static const Flag list_flags[] = {LIMIT_FLAG(ViewOptions), {0}};

static const TableColumn columns[] = {{"TIME", "/revokedAt"},
                                      {"ORG", "/org"},
                                      {"KIND", "/kind"},
                                      {"SUBJECT", "/subject"},
                                      {"BY", "/revokedBy"},
                                      {"COMMENT", "/comment"},
                                      {0}};
static const View list_view = {"/v1/revocations", "revocations", columns, "Nothing has been revoked."};

#define COMMENT_FLAG \
    { "comment", FLAG_TEXT, offsetof(Options, comment), "TEXT", "Why." }
#define ALL_ORGS_FLAG \
    { \
        "all-orgs", FLAG_SWITCH, offsetof(Options, all_orgs), NULL, \
            "In every org. A worker is revoked only this way." \
    }

static const Flag flags[] = {COMMENT_FLAG, ALL_ORGS_FLAG, {0}};
static const Flag token_flags[] = {
    COMMENT_FLAG,
    ALL_ORGS_FLAG,
    {"keep-issued", FLAG_SWITCH, offsetof(Options, keep_issued), NULL,
     "Leave alone the tokens that it issued, and their runners."},
    {0},
};

const Command revoke_command = {
    "revoke",
    "Revoke a key, manifest, build, certificate or token.",
    .details = "It holds at once on every gateway, ends the runs that rest on it, and cannot be undone.",
    .subcommands =
        (const Command[]){
            {"key", "Every manifest that a key signed; in every org unless --org names one.", .data = "key",
             .run = revoke_kind, "ID|FILE", FLAGS(flags, Options),
             .examples = "capgate revoke key old.key.pub --comment 'Laptop lost.'"},
            {"manifest", "One manifest.", .data = "manifest", .run = revoke_kind, "HASH",
             FLAGS(flags, Options),
             .examples = "capgate revoke manifest sha256:9f86d081... --comment 'It allowed too much.'"},
            {"build", "Every runner of one build.", .data = "build", .run = revoke_kind, "HASH|FILE",
             FLAGS(flags, Options), .examples = "capgate revoke build dist/capgate-runner-production-*"},
            {"certificate", "One runner or worker, with all its certificates.", .data = "certificate",
             .run = revoke_kind, "FINGERPRINT|RUNNER|WORKER|FILE", FLAGS(flags, Options),
             .examples =
                 "capgate revoke certificate runner_01jd3\ncapgate revoke certificate worker-7 --all-orgs"},
            {"token", "A person's token with all that it issued, or a bootstrap token and its runner.",
             .data = "token", .run = revoke_kind, "ID", FLAGS(token_flags, Options),
             .examples = "capgate revoke token token_01jd3 --comment 'Lost with a laptop.'"},
            {"list", "List what has been revoked.", SHOWS(list_view), FLAGS(list_flags, ViewOptions),
             .examples = "capgate revoke list"},
            {0},
        },
};
