/* capgate authority: the built-in certificate authority, for a deployment that `capgate dev` does not run. */
#include "certs/authority.h"
#include "cli/print.h"
#include "lib/base/file.h"

#define AUTHORITY_LIFETIME_MS (3650 * DAY_MS)

typedef struct {
    Texts hosts;
    int64_t lifetime_ms;
} Options;

static Result load_or_create(Arena *arena, const char *chain_path, const char *key_path, Credential *root) {
    if (file_exists(chain_path) || file_exists(key_path))
        return credential_load(arena, chain_path, key_path, root);
    TRY(authority_generate(arena, "capgate", wall_ms(), AUTHORITY_LIFETIME_MS, root));
    return credential_save(root, chain_path, key_path);
}

static Result issue(Cli *cli) {
    const Options *options = cli->options;
    Arena *arena = cli->arena;
    const char *folder = cli->words.items[0];
    const char *ca = path_join(arena, folder, "ca.pem"), *ca_key = path_join(arena, folder, "ca.key");
    const char *chain = path_join(arena, folder, "gateway.pem"),
               *key = path_join(arena, folder, "gateway.key");
    Credential root, own;
    Authority *authority = NULL;
    Certificate issued;
    TRY(directory_make(folder, 0700));
    TRY(load_or_create(arena, ca, ca_key, &root));
    TRY(authority_open(arena, &root, &authority));
    CertificateOrder order = {{PEER_GATEWAY, "gateway"}, options->hosts, wall_ms(), options->lifetime_ms};
    TRY(authority_issue_credential(authority, arena, &order, &own));
    TRY(certificate_parse(arena, own.chain, &issued));
    TRY(credential_save(&own, chain, key));

    Json *files =
        JSON_OF(arena, {"caCertificate", ca}, {"caKey", ca_key}, {"tlsCertificate", chain}, {"tlsKey", key});
    json_set_time(files, "expiresAt", issued.not_after);
    print_outcome(cli, files,
                  "Good until %s. Give capgate-gateway:\n  --ca-certificate %s --ca-key %s\n"
                  "  --tls-certificate %s --tls-key %s",
                  time_text(issued.not_after).text, ca, ca_key, chain, key);
    return ok();
}

static const Flag flags[] = {
    {"host", FLAG_TEXTS, offsetof(Options, hosts), "NAME", "A name or address that clients dial.",
     .required = true},
    {"lifetime", FLAG_DURATION, offsetof(Options, lifetime_ms), "TIME", "Of the gateway's certificate.",
     .fallback = "90d"},
    {0},
};

const Command authority_command = {
    "authority",
    "Make a gateway's certificate, and the authority behind it if there is none yet.",
    issue,
    "FOLDER",
    FLAGS(flags, Options),
    .details = "Run it again to renew the certificate; a running gateway picks that up. Clients trust "
               "FOLDER/ca.pem.",
    .examples = "capgate authority /etc/capgate/tls --host capgate.example --host 10.0.0.5",
};
