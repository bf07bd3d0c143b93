#include "cli/dev/credentials.h"

#include "certs/authority.h"
#include "cli/config/apply.h"
#include "lib/base/file.h"
#include "lib/wire/keys.h"
#include "proxy/keyring.h"

#define AUTHORITY_LIFETIME_MS (3650 * DAY_MS)
#define CERTIFICATE_LIFETIME_MS (90 * DAY_MS)

static Result ensure_signing_key(Arena *arena, const char *path) {
    SigningKey key;
    if (!file_exists(path))
        key = signing_key_generate(arena);
    else if (file_exists(text_format(arena, "%s.pub", path)))
        return ok();
    else
        TRY(signing_key_load(arena, path, &key));
    return signing_key_save(&key, path);
}

static Result ensure_password(Arena *arena, const char *path) {
    if (file_exists(path))
        return ok();

    return file_replace(path, bytes_of(text_format(arena, "%s\n", random_hex(arena, 32))), 0600);
}

/* Whether it needs no renewal now, and is not from a clock that has since been set back. */
static bool certificate_fresh(const Certificate *certificate) {
    return certificate->not_before <= wall_ms() && wall_ms() < certificate_renew_at(certificate);
}

static Result ensure_authority(Arena *arena, const char *directory, bool *renewed) {
    const char *chain = path_join(arena, directory, CA_CERTIFICATE_FILE);
    const char *key = path_join(arena, directory, CA_KEY_FILE);
    Credential root;
    Certificate certificate;
    Authority *authority = NULL;
    if (succeeded(credential_load(arena, chain, key, &root)) &&
        succeeded(authority_open(arena, &root, &authority)) &&
        succeeded(certificate_parse(arena, root.chain, &certificate)) && certificate_fresh(&certificate))
        return ok();
    *renewed = true;
    TRY(authority_generate(arena, "capgate dev", wall_ms(), AUTHORITY_LIFETIME_MS, &root));
    return credential_save(&root, chain, key);
}

static bool issued_and_fresh(Arena *arena, const Credential *root, const char *chain, const char *key) {
    Credential own;
    Trust *trust = NULL;
    Certificate certificate;
    return succeeded(credential_load(arena, chain, key, &own)) &&
           succeeded(trust_new(arena, root->chain, &trust)) &&
           succeeded(trust_verify_client(trust, arena, &own.chain, 1, wall_ms(), &certificate)) &&
           certificate_fresh(&certificate);
}

static Result ensure_certificate(Arena *arena, const char *directory, PeerIdentity identity,
                                 const char *chain, const char *key, bool *renewed) {
    Credential root, own;
    TRY(credential_load(arena, path_join(arena, directory, CA_CERTIFICATE_FILE),
                        path_join(arena, directory, CA_KEY_FILE), &root));
    if (issued_and_fresh(arena, &root, chain, key))
        return ok();
    *renewed = true;
    Authority *authority = NULL;
    TRY(authority_open(arena, &root, &authority));
    CertificateOrder order = {identity, TEXTS("127.0.0.1", "localhost"), wall_ms(), CERTIFICATE_LIFETIME_MS};
    TRY(authority_issue_credential(authority, arena, &order, &own));
    return credential_save(&own, chain, key);
}

Result credentials_ensure(const char *directory, bool *renewed) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(directory_make(path_join(arena, directory, "keys"), 0700));
    const char *signing_keys[] = {MANIFEST_KEY_FILE, GRANT_KEY_FILE, EVIDENCE_KEY_FILE, LEDGER_KEY_FILE};
    for (size_t i = 0; i < COUNT(signing_keys); i++)
        TRY(ensure_signing_key(arena, path_join(arena, directory, signing_keys[i])));
    const char *master_key = path_join(arena, directory, SECRETS_KEY_FILE);
    if (!file_exists(master_key))
        TRY(keyring_file_add(arena, master_key, NULL));
    TRY(ensure_password(arena, path_join(arena, directory, SUPERUSER_PASSWORD_FILE)));
    TRY(ensure_password(arena, path_join(arena, directory, GATEWAY_PASSWORD_FILE)));
    TRY(ensure_authority(arena, directory, renewed));
    return ensure_certificate(arena, directory, (PeerIdentity){.role = PEER_GATEWAY, .id = "gateway"},
                              path_join(arena, directory, GATEWAY_CERTIFICATE_FILE),
                              path_join(arena, directory, GATEWAY_KEY_FILE), renewed);
}

Result credentials_ensure_worker(const char *directory, const char *name, const char *folder,
                                 const Account *account, bool *renewed) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *chain = path_join(arena, folder, WORKER_CERTIFICATE_FILE);
    const char *key = path_join(arena, folder, WORKER_KEY_FILE);
    TRY(directory_make(folder, 0700));
    TRY(ensure_certificate(arena, directory, (PeerIdentity){.role = PEER_WORKER, .id = name}, chain, key,
                           renewed));
    Bytes root;
    TRY(file_read(arena, path_join(arena, directory, CA_CERTIFICATE_FILE), MIB, &root));
    TRY(file_replace(path_join(arena, folder, CA_CERTIFICATE_FILE), root, 0644));
    TRY(account_give(account, chain));
    TRY(account_give(account, key));
    return account_give(account, folder);
}
