/* Sealing everything again under the newest master key, one org to a transaction. */
#include "gateway/tools/tools.h"
#include "lib/store/events.h"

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
            PUSH(lasting, &done->unopened,
                 secret->person ? text_format(lasting, "%s/%s of %s", org, secret->name, secret->person)
                                : text_format(lasting, "%s/%s", org, secret->name));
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
