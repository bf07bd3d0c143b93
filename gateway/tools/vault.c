#include "gateway/frame/credentials.h"
#include "gateway/tools/connections.h"
#include "lib/base/log.h"

#include <string.h>

Result vault_load_keys(ToolService *service) {
    if (!service->key_source)
        return fail(REASON_SECRET_UNAVAILABLE,
                    "This gateway was started without --secrets-key, so it holds no secrets.");
    Hash stamp = file_stamp(service->key_source);
    if (service->keyring && (!hash_present(stamp) || hash_equal(stamp, service->key_stamp)))
        return ok();
    service->key_stamp = stamp;
    Keyring *old = service->keyring;
    Result result = keyring_load(service->key_source, &service->keyring);
    if (!old)
        return result;
    if (!log_failure(result, "reading the changed --secrets-key, so the keys read before stay in use"))
        keyring_free(old);
    return ok();
}

Result vault_seal(ToolService *service, Tx *tx, Bytes binding, Bytes plain, Sealed *sealed) {
    const char *key_id;
    TRY(sealing_key_hold(tx, &key_id));
    TRY(vault_load_keys(service));
    return keyring_seal(service->keyring, tx_arena(tx),
                        key_id ? key_id : keyring_ids(service->keyring).items[0], binding, plain, sealed);
}

Result vault_open(ToolService *service, Arena *arena, Sealed sealed, Bytes binding, const Secret **plain) {
    TRY(vault_load_keys(service));
    return keyring_open(service->keyring, arena, sealed, binding, plain);
}

/* No part holds a newline, nor an origin a space, so no two secrets share a binding. */
Bytes secret_binding(Arena *arena, const char *org, const StoredSecret *secret) {
    return bytes_of(text_format(arena, "capgate/%s/1\n%s\n%s\n%s\n%lld\n%s",
                                secret->person ? "person-secret" : "secret", org,
                                secret->person ? secret->person : secret->specialist, secret->name,
                                (long long)secret->version, texts_join(arena, secret->origins, " ")));
}

Bytes token_binding(Arena *arena, const char *org, Hash id) {
    return bytes_of(text_format(arena, "capgate/oauth-token/1\n%s\n%s", org, hash_hex(id).text));
}

static Result read_secret(const ToolWork *work, Arena *arena, const char *name, StoredSecret *secret) {
    return work->account
               ? secret_find_for_person(work->db, arena, work->org, work->account, name, secret)
               : secret_find_for_run(work->db, arena, work->org, work->terms->key.run_id, name, secret);
}

/* The secret as it was when the attempt began, or later. */
static Result find_secret(ToolWork *work, const char *name) {
    const PermitTerms *terms = work->terms;
    /* A keyed write may have waited long for its key, and an adopted attempt has no version. */
    if (work->call.idempotency_key || !terms->secrets_version)
        return read_secret(work, work->arena, name, &work->secret);
    const char *key =
        text_format(work->arena, "%s %s %s %s", work->org, terms->publication->manifest.specialist, name,
                    work->account ? work->account : "");
    CacheEntry *entry;
    if (cache_miss(work->service->secrets, terms->secrets_version, bytes_of(key), work->arena, &entry))
        cache_fill(entry, read_secret(work, entry->arena, name, entry->value));
    work->secret = *(const StoredSecret *)entry->value;
    return entry->outcome;
}

static Result open_for_call(ToolWork *work) {
    ToolService *service = work->service;
    Sealed sealed = {work->secret.key_id, work->secret.box};
    size_t size = sealed_plain_size(sealed);
    TRY(vault_load_keys(service));
    char *plain = arena_alloc(work->arena, size + 1, 1);
    Result result = keyring_open_into(service->keyring, sealed,
                                      secret_binding(work->arena, work->org, &work->secret), plain);
    if (succeeded(result))
        result = vendor_secret_parse(work->arena, work->call.tool, (Bytes){plain, size},
                                     work->vendor.scrubber, &work->vendor.secret);
    explicit_bzero(plain, size);
    return result;
}

Result vault_choose_account(ToolWork *work) {
    const ToolAuth *auth = &work->call.tool->auth;
    if (auth->per != AUTH_PER_PERSON)
        return ok();
    work->account = work->terms->person;
    json_set_text(work->details, "account", work->account);
    return work->account
               ? ok()
               : fail(REASON_SECRET_UNAVAILABLE,
                      "The secret %s is each person's own, and this run's runner is bound to nobody. "
                      "Start it with --on-behalf-of and the name that the person signs in with, as that "
                      "person or as an admin or delegator. "
                      "If one account is to serve everyone, import the tools with --shared-account.",
                      auth->secret);
}

Result vault_equip(ToolWork *work) {
    const Tool *tool = work->call.tool;
    if (tool->auth.type == AUTH_NONE)
        return ok();
    TRY(vault_choose_account(work));
    Result found = find_secret(work, tool->auth.secret);
    if (found.reason == REASON_NOT_FOUND)
        return secret_lacking(work, NULL);
    TRY(found);
    if (work->secret.revoked_at && !work->secret.issuer)
        return vault_ask_to_connect(work, "was revoked by the vendor");
    for (size_t i = 0; i < tool->origins.count; i++)
        if (!texts_contain(work->secret.origins, tool->origins.items[i]))
            return secret_lacking(work, tool->origins.items[i]);
    return tool->auth.type == AUTH_OAUTH2_CODE || work->secret.issuer ? connection_equip(work)
                                                                      : open_for_call(work);
}
