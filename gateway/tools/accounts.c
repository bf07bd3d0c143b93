#include "gateway/auth/names.h"
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/store/events.h"

void secret_record(Tx *tx, Actor actor, const char *type, const StoredSecret *secret) {
    Json *details = json_new_object(tx_arena(tx));
    json_set_text(details, "secret", secret->name);
    json_set_text(details, "specialist", *secret->specialist && !secret->person ? secret->specialist : NULL);
    json_set_text(details, "person", secret->person);
    json_set_text(details, "issuer", secret->issuer);
    json_set_text(details, "scope", secret->scope);
    json_set_int(details, "secretVersion", secret->version);
    json_set(details, "origins",
             secret->origins.count ? json_new_texts(tx_arena(tx), secret->origins) : NULL);
    events_append(tx, &(Event){type, .actor = actor, .details = details});
}

Result secret_save(ToolService *service, Tx *tx, Actor actor, StoredSecret *secret, Bytes value,
                   bool *existed) {
    if (secret->person)
        secret->specialist = PERSON_SCOPE;
    const char *held;
    TRY(sealing_key_hold(tx, &held)); /* before any row's lock, as in a rekeying */
    TRY(secret_end(tx, secret, existed));
    secret->version++;
    Sealed sealed;
    TRY(vault_seal(service, tx, secret_binding(tx_arena(tx), tx_org(tx), secret), value, &sealed));
    secret->key_id = sealed.key_id;
    secret->box = sealed.box;
    secret->created_at = wall_ms();
    secret->created_by = actor.name;
    secret_insert(tx, secret);
    secret_record(tx, actor, "admin.secret.set", secret);
    return ok();
}

Result secret_check_owner(const Request *request, const char *person) {
    const Caller *caller = &request->caller;
    if (caller->role == ROLE_ADMIN ||
        (person && text_equal(person, person_key(request->arena, caller->name))))
        return ok();
    return fail(REASON_FORBIDDEN,
                "Only an admin changes the secrets of the org or of another person. For your own, name "
                "yourself: --person %s",
                caller->name);
}

const char *account_link(const Gateway *gateway, Arena *arena, const char *org, const char *name,
                         const char *person) {
    return text_format(arena, "%s/#/connections?org=%s&secret=%s%s%s", gateway_public_url(gateway, arena),
                       org, name, person ? "&person=" : "",
                       person ? percent_encode(arena, bytes_of(person)) : "");
}

Result vault_ask_to_connect(ToolWork *work, const char *why) {
    const char *name = work->call.tool->auth.secret, *person = work->account;
    work->connect_url = account_link(work->service->gateway, work->arena, work->org, name, person);
    if (!person)
        return fail(REASON_SECRET_UNAVAILABLE, "The secret %s %s. An admin must connect the account at %s",
                    name, why, work->connect_url);
    return fail(REASON_SECRET_UNAVAILABLE, "The secret %s of %s %s. Ask them to connect their account at %s",
                name, person, why, work->connect_url);
}

Result secret_lacking(ToolWork *work, const char *origin) {
    const char *name = work->call.tool->auth.secret;
    if (work->call.tool->auth.type == AUTH_OAUTH2_CODE)
        return vault_ask_to_connect(
            work, origin ? text_format(work->arena, "was not connected for %s", origin) : "is not connected");
    if (work->account)
        return vault_ask_to_connect(work, origin ? text_format(work->arena, "was not set for %s", origin)
                                                 : "is not set");
    if (origin)
        return fail(REASON_SECRET_UNAVAILABLE,
                    "The secret %s was not set for %s; an operator must set it again for that origin.", name,
                    origin);
    return fail(REASON_SECRET_UNAVAILABLE,
                "The secret %s is not set for this org; an operator must run `capgate secret set %s`.", name,
                name);
}
