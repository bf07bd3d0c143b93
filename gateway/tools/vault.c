#include "gateway/frame/credentials.h"
#include "gateway/tools/tools.h"
#include "lib/base/log.h"
#include "lib/store/events.h"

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

/* No part holds a space or a newline, so no two secrets share a binding. */
Bytes secret_binding(Arena *arena, const char *org, const StoredSecret *secret) {
    return bytes_of(text_format(arena, "capgate/secret/1\n%s\n%s\n%s\n%lld\n%s", org, secret->specialist,
                                secret->name, (long long)secret->version,
                                texts_join(arena, secret->origins, " ")));
}

Bytes token_binding(Arena *arena, const char *org, Hash id) {
    return bytes_of(text_format(arena, "capgate/oauth-token/1\n%s\n%s", org, hash_hex(id).text));
}

/* The secret as it was when the attempt began, or later. */
static Result find_secret(ToolWork *work, const char *name) {
    const PermitTerms *terms = work->terms;
    /* A keyed write may have waited long for its key, and an adopted attempt has no version. */
    if (work->call.idempotency_key || !terms->identity_version)
        return secret_find_for_run(work->db, work->arena, work->org, terms->key.run_id, name, &work->secret);
    const char *key =
        text_format(work->arena, "%s %s %s", work->org, terms->publication->manifest.specialist, name);
    CacheEntry *entry;
    if (cache_miss(work->service->secrets, terms->identity_version, bytes_of(key), work->arena, &entry))
        cache_fill(entry, secret_find_for_run(work->db, entry->arena, work->org, terms->key.run_id, name,
                                              entry->value));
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

Result vault_equip(ToolWork *work) {
    const Tool *tool = work->call.tool;
    const char *name = tool->auth.secret;
    if (tool->auth.type == AUTH_NONE)
        return ok();
    StoredSecret *stored = &work->secret;
    Result found = find_secret(work, name);
    if (found.reason == REASON_NOT_FOUND)
        return fail(REASON_SECRET_UNAVAILABLE,
                    "The secret %s is not set for this org; an operator must run `capgate secret set %s`.",
                    name, name);
    TRY(found);
    for (size_t i = 0; i < tool->origins.count; i++)
        if (!texts_contain(stored->origins, tool->origins.items[i]))
            return fail(REASON_SECRET_UNAVAILABLE,
                        "The secret %s was not set for %s; an operator must set it again for that origin.",
                        name, tool->origins.items[i]);
    return open_for_call(work);
}

static Result reseal(ToolService *service, Arena *arena, const char *key_id, Bytes binding,
                     const char **old_key_id, Bytes *box) {
    const Secret *plain = NULL;
    Sealed sealed;
    TRY(vault_open(service, arena, (Sealed){*old_key_id, *box}, binding, &plain));
    TRY(keyring_seal(service->keyring, arena, key_id, binding, secret_reveal(plain), &sealed));
    *old_key_id = sealed.key_id;
    *box = sealed.box;
    return ok();
}

static Result rekey_org(ToolService *service, Arena *lasting, const char *org, Resealing *done) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(service->gateway->db, arena, org);
    const char *in_use;
    TRY(sealing_key_hold(tx, &in_use));
    if (!text_equal(in_use, done->key_id))
        return fail(REASON_CONFLICT, "Another rekeying has begun since this one did.");
    StoredSecrets secrets;
    StoredOauthTokens tokens;
    TRY(sealed_under_other_keys(tx, in_use, &secrets, &tokens));
    for (size_t i = 0; i < secrets.count; i++) {
        StoredSecret *secret = &secrets.items[i];
        if (failed(reseal(service, arena, in_use, secret_binding(arena, org, secret), &secret->key_id,
                          &secret->box))) {
            PUSH(lasting, &done->unopened, text_format(lasting, "%s/%s", org, secret->name));
            continue;
        }
        secret_reseal(tx, secret);
        done->secrets++;
    }
    for (size_t i = 0; i < tokens.count; i++) {
        StoredOauthToken *token = &tokens.items[i];
        if (succeeded(reseal(service, arena, in_use, token_binding(arena, org, token->id), &token->key_id,
                             &token->box))) {
            oauth_token_reseal(tx, token);
            done->tokens++;
        }
    }
    return tx_commit(tx);
}

static Result switch_key(Db *db, Arena *arena, Actor actor, const char *key_id) {
    AUTO_TX Tx *tx = tx_begin(db, arena, SYSTEM_ORG);
    TRY(sealing_key_switch(tx, key_id));
    Json *details = json_new_object(arena);
    json_set_text(details, "keyId", key_id);
    events_append(tx, &(Event){"admin.secrets.rekeyed", .actor = actor, .details = details});
    return tx_commit(tx);
}

Result vault_rekey(ToolService *service, Arena *arena, Actor actor, Resealing *done) {
    TRY(vault_load_keys(service));
    Texts ids = keyring_ids(service->keyring), orgs;
    *done = (Resealing){.key_id = text_copy(arena, ids.items[ids.count - 1])};
    TRY(switch_key(service->gateway->db, arena, actor, done->key_id));
    TRY(orgs_sealed_under_other_keys(service->gateway->db, arena, done->key_id, &orgs));
    for (size_t i = 0; i < orgs.count; i++)
        TRY(rekey_org(service, arena, orgs.items[i], done));
    return ok();
}
