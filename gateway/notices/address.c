#include "gateway/notices/address.h"

#include "gateway/tools/tools.h"

#include <string.h>

#define WEBHOOK_SCOPE "(webhook)"

Result webhook_address_save(Gateway *gateway, Tx *tx, const char *name, const char *origin,
                            WebhookAddress address, const char *person) {
    Arena *arena = tx_arena(tx);
    StoredSecret stored = {name, WEBHOOK_SCOPE, .origins = TEXTS(origin), .created_by = person};
    bool existed = false;
    TRY(secret_end(tx, &stored, &existed));
    stored.version++;
    /* The URL, a NUL, and the secret if there is one. */
    Bytes url = bytes_of(address.url), secret = bytes_of(address.secret ? address.secret : "");
    void *bytes = NULL;
    AUTO_SECRET Secret *plain = secret_blank(url.size + 1 + secret.size, &bytes);
    memcpy(bytes, url.data, url.size);
    memcpy((char *)bytes + url.size + 1, secret.data, secret.size);
    Sealed sealed;
    TRY(vault_seal(gateway_state(gateway, &tools_service), tx, secret_binding(arena, tx_org(tx), &stored),
                   secret_reveal(plain), &sealed));
    stored.key_id = sealed.key_id;
    stored.box = sealed.box;
    secret_insert(tx, &stored);
    return ok();
}

Result webhook_address_erase(Tx *tx, const char *name) {
    bool existed = false;
    return secret_end(tx, &(StoredSecret){name, WEBHOOK_SCOPE}, &existed);
}

Result webhook_address_open(Gateway *gateway, Arena *arena, const char *org, const char *name,
                            WebhookAddress *address) {
    AUTO_TX Tx *tx = tx_begin(gateway->db, arena, org);
    StoredSecrets versions = {0};
    TRY(secrets_list(tx, name, NULL, &versions));
    for (size_t i = 0; i < versions.count; i++) {
        const StoredSecret *stored = &versions.items[i];
        if (stored->ended_at || !text_equal(stored->specialist, WEBHOOK_SCOPE))
            continue;
        const Secret *plain = NULL;
        TRY(vault_open(gateway_state(gateway, &tools_service), arena, (Sealed){stored->key_id, stored->box},
                       secret_binding(arena, org, stored), &plain));
        Bytes both = secret_reveal(plain);
        size_t url_size = strlen(both.data) + 1;
        *address = (WebhookAddress){both.data, both.size > url_size ? both.data + url_size : NULL};
        return ok();
    }
    return fail(REASON_SECRET_UNAVAILABLE, "its address was deleted; run `capgate webhook set` again");
}
