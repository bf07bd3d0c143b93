#include "gateway/tools/connections.h"

#include "gateway/frame/metrics.h"
#include "lib/base/log.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"
#include "lib/store/notices.h"
#include "proxy/challenge.h"

#include <string.h>

#define STEP_UPS_MAX 3
#define COUNT_INTERVAL_MS MINUTE_MS

static const Actor gateway_actor = {"gateway", "system"};

Result secret_open_text(ToolService *service, Arena *arena, const char *org, const StoredSecret *secret,
                        const char **text) {
    Sealed sealed = {secret->key_id, secret->box};
    TRY(vault_load_keys(service));
    char *plain = arena_alloc(arena, sealed_plain_size(sealed) + 1, 1);
    TRY(keyring_open_into(service->keyring, sealed, secret_binding(arena, org, secret), plain));
    *text = wiped_later(arena, plain);
    return ok();
}

Result connection_terms(ToolService *service, Arena *arena, const char *org, const StoredSecret *secret,
                        ConsentTerms *terms) {
    const char *text = NULL;
    TRY(secret_open_text(service, arena, org, secret, &text));
    TRY(shape_parse(arena, &consent_terms_shape, bytes_of(text), terms));
    if (terms->client.secret)
        wiped_later(arena, terms->client.secret);
    return ok();
}

/* Bound to origins like any other secret, so a server that names another issuer cannot draw it there. */
Result connection_load_client(ToolService *service, Arena *arena, const char *org, ConsentTerms *terms) {
    const char *name = terms->client_secret_name;
    if (!name)
        return ok();
    Url url;
    StoredSecret stored;
    TRY(url_parse(arena, terms->token_url, &url));
    TRY(secret_find_current(service->gateway->db, arena, org, &(StoredSecret){name, ""}, &stored));
    if (!stored.name || stored.issuer || !texts_contain(stored.origins, url.origin))
        return fail(
            REASON_SECRET_UNAVAILABLE,
            "The client's secret %s is not set for %s. If the client is registered there, an operator must "
            "run `capgate secret set %s --origin %s`.",
            name, url.origin, name, url.origin);
    if (terms->revoke_url &&
        (failed(url_parse(arena, terms->revoke_url, &url)) || !texts_contain(stored.origins, url.origin)))
        terms->revoke_url = NULL;
    return secret_open_text(service, arena, org, &stored, &terms->client.secret);
}

static Json *event_details(Arena *arena, const StoredSecret *secret) {
    Json *details =
        JSON_OF(arena, {"secret", secret->name}, {"person", secret->person}, {"issuer", secret->issuer});
    json_set_int(details, "secretVersion", secret->version);
    return details;
}

static Result ask_for_scope(ToolWork *work, const char *scope) {
    const char *wanted = scopes_join(work->arena, work->secret.wanted_scope, scope);
    if (!scopes_valid(scopes_join(work->arena, work->vendor.secret.terms->asked_scope, wanted)))
        return fail(REASON_VENDOR_AUTH_FAILED, "The server asks for more scopes than one consent can hold.");
    AUTO_TX Tx *tx = tx_begin(work->db, work->arena, work->org);
    bool changed;
    TRY(secret_want_scope(tx, &work->secret, wanted, &changed));
    if (changed) {
        Json *details = event_details(work->arena, &work->secret);
        json_set_text(details, "scope", wanted);
        events_append(tx, &(Event){"secret.scope_wanted", .actor = gateway_actor, .details = details});
    }
    TRY(tx_commit(tx));
    return vault_ask_to_connect(work, "lacks a scope that this call needs");
}

static Result answer_challenge(void *context, int status, HttpHeaders headers) {
    ToolWork *work = context;
    const ConsentTerms *terms = work->vendor.secret.terms;
    const Tool *tool = work->call.tool;
    if (!scopes_cover(terms->asked_scope, tool->auth.scope))
        return vault_ask_to_connect(work, "was connected before this tool's scope was asked for");
    /* A definition's scope is the operator's ceiling, which no server can raise. */
    if (!terms->issuer || (status == 403 && tool->auth.scope))
        return ok();
    /* The issuer still honours the grant, so the server may have moved to another. */
    if (status == 401)
        return vault_ask_to_connect(work, "is no longer accepted by the server");
    BearerChallenge challenge = challenge_read(work->arena, headers);
    if (!text_equal(challenge.error, "insufficient_scope"))
        return ok();
    Bytes scope = bytes_of(challenge.scope);
    if (!scopes_valid(challenge.scope) || scopes_cover(terms->scope, challenge.scope) ||
        !bytes_equal(scrub_text(work->arena, work->vendor.scrubber, scope), scope))
        return fail(
            REASON_VENDOR_AUTH_FAILED,
            "%s says that the account's scope is not enough, and names no other that could be asked for.",
            tool->base.authority);
    if (terms->step_ups >= STEP_UPS_MAX)
        return fail(
            REASON_VENDOR_AUTH_FAILED,
            "%s has asked for more scopes %d times in a row, and is not given another consent. An operator "
            "can name them all in auth.scope.",
            tool->base.authority, STEP_UPS_MAX);
    return ask_for_scope(work, challenge.scope);
}

/* Without a refresh token there was only a 401 to go by, which some vendors also give for one endpoint that
 * the account may not use. So such a token is still tried. */
static Result check_not_revoked(ToolWork *work) {
    if (!work->secret.revoked_at)
        return ok();
    StoredOauthToken stored;
    OauthToken token = {0};
    TRY(oauth_token_find(work->db, work->arena, work->org,
                         connection_token_id(work->arena, work->org, &work->secret), &stored));
    TRY(token_open(work->service, work->arena, work->org, &stored, &token));
    return token.access_token && !token.refresh_token
               ? ok()
               : vault_ask_to_connect(work, "was revoked by the vendor");
}

Result connection_note_accepted(const ToolWork *work) {
    if (!work->secret.revoked_at)
        return ok();
    AUTO_TX Tx *tx = tx_begin(work->db, work->arena, work->org);
    bool changed;
    TRY(secret_mark_restored(tx, &work->secret, &changed));
    if (changed) {
        events_append(tx, &(Event){"secret.restored", .actor = gateway_actor,
                                   .details = event_details(work->arena, &work->secret)});
        hint_on_commit(tx, CONNECTIONS_TOPIC);
    }
    return tx_commit(tx);
}

Result connection_equip(ToolWork *work) {
    Arena *arena = work->arena;
    const Tool *tool = work->call.tool;
    if (tool->auth.type != AUTH_OAUTH2_CODE)
        return fail(REASON_SECRET_UNAVAILABLE,
                    "The secret %s is a connected account, which only oauth2-authorization-code can use.",
                    tool->auth.secret);
    if (!work->secret.issuer)
        return vault_ask_to_connect(work, "is a pasted value, and not a connected account");
    TRY(check_not_revoked(work));
    ConsentTerms *terms = NEW(arena, ConsentTerms);
    TRY(connection_terms(work->service, arena, work->org, &work->secret, terms));
    bool same_vendor = tool->auth.token_url ? text_equal(terms->token_url, url_text(arena, &tool->token_url))
                                            : terms->issuer != NULL;
    if (!same_vendor || (tool->mcp && !text_equal(terms->server, url_text(arena, &tool->base))) ||
        (tool->auth.client_id && !text_equal(terms->client.id, tool->auth.client_id)))
        return vault_ask_to_connect(work, "was connected for another server or client");
    terms->allow_private_address = terms->allow_private_address && tool->allow_private_address;
    if (terms->client.secret)
        scrubber_add(work->vendor.scrubber, bytes_of(terms->client.secret));
    work->vendor.secret.terms = terms;
    work->vendor.challenged = answer_challenge;
    return ok();
}

Result connection_mark_revoked(Tx *tx, const StoredSecret *secret, const char *why) {
    Arena *arena = tx_arena(tx);
    bool changed;
    TRY(secret_mark_revoked(tx, secret, &changed));
    if (!changed)
        return ok();
    Json *details = event_details(arena, secret);
    json_set_text(details, "why", why);
    events_append(tx, &(Event){"secret.revoked", .actor = gateway_actor, .details = details});
    /* A notice leaves the deployment, so it names nobody. */
    Json *data = JSON_OF(arena, {"secret", secret->name}, {"per", secret->person ? "person" : "org"});
    const char *summary =
        text_format(arena, "The vendor has revoked %s connection %s, which must be connected again.",
                    secret->person ? "a person's" : "the org's", secret->name);
    const char *link = text_format(arena, "/#/connections?org=%s", tx_org(tx));
    notices_post(tx, &(Notice){"secret.revoked", summary, link, data});
    hint_on_commit(tx, CONNECTIONS_TOPIC);
    return ok();
}

Result registration_mark_revoked(Tx *tx, const char *name, int64_t version) {
    StoredSecret registration = {name, "", version};
    bool changed;
    TRY(secret_mark_revoked(tx, &registration, &changed));
    if (changed)
        secret_record(tx, gateway_actor, "secret.revoked", &registration);
    return ok();
}

static Result open_grant(const Request *request, HeldGrant *held) {
    Arena *arena = request->arena;
    ToolService *service = gateway_state(request->gateway, &tools_service);
    StoredOauthToken stored;
    TRY(connection_terms(service, arena, request->org, &held->secret, &held->terms));
    TRY(connection_load_client(service, arena, request->org, &held->terms));
    TRY(oauth_token_find(request->db, arena, request->org,
                         connection_token_id(arena, request->org, &held->secret), &stored));
    TRY(token_open(service, arena, request->org, &stored, &held->token));
    return held->token.access_token ? ok()
                                    : fail(REASON_CONFLICT, "The account was connected again meanwhile.");
}

Result connection_hold(const Request *request, const StoredSecret *which, HeldGrant *held) {
    *held = (HeldGrant){0};
    TRY(secret_find_current(request->db, request->arena, request->org, which, &held->secret));
    held->opened = held->secret.issuer ? open_grant(request, held) : ok();
    return ok();
}

Result connection_give_back(const Request *request, const HeldGrant *held) {
    if (!held->secret.issuer)
        return ok();
    hint_send(request->db, CONNECTIONS_TOPIC);
    if (succeeded(held->opened) && !held->terms.revoke_url)
        return ok();
    const ToolService *service = gateway_state(request->gateway, &tools_service);
    Result given = failed(held->opened)
                       ? held->opened
                       : consent_revoke(service->client, request->arena, &held->terms, &held->token);
    Json *details = event_details(request->arena, &held->secret);
    if (log_failure(given, "giving a grant back to its vendor"))
        json_set_text(details, "why", given.message);
    AUTO_TX Tx *tx = request_tx(request);
    events_append(tx, &(Event){failed(given) ? "secret.give_back_failed" : "secret.given_back",
                               .actor = caller_actor(&request->caller), .details = details});
    return tx_commit(tx);
}

static void count_revoked(void *context) {
    static const Metric revoked = {"capgate_revoked_connections",
                                   "Connected accounts, of all orgs, whose grant the vendor has revoked.",
                                   METRIC_GAUGE};
    Gateway *gateway = ((ConnectionService *)context)->gateway;
    AUTO_HINT HintWatch *watch = hint_watch(gateway->db, CONNECTIONS_TOPIC);
    while (!loop_stopping(gateway->loop)) {
        int64_t count = 0;
        if (!log_failure(connections_count_revoked(gateway->db, &count), "counting revoked connections"))
            metric_set(gateway->metrics, &revoked, NO_LABELS, (double)count);
        hint_wait(watch, COUNT_INTERVAL_MS);
    }
}

static Result start(Gateway *gateway, void *state) {
    ConnectionService *service = state;
    service->gateway = gateway;
    Url url;
    if (service->client_metadata_url &&
        (failed(url_parse(gateway->arena, service->client_metadata_url, &url)) || !url.secure ||
         strlen(url.path) < 2))
        return fail(REASON_USAGE, "--client-metadata-url must be an https URL with a path");
    task_spawn(gateway->loop, count_revoked, service);
    return ok();
}

static const Flag flags[] = {
    {"client-metadata-url", FLAG_TEXT, offsetof(ConnectionService, client_metadata_url), "URL",
     "Where vendors can read this gateway's /v1/oauth/client.json, or a copy. It is then the client id at "
     "MCP "
     "servers' issuers that take one."},
    {0},
};

const Service connections_service = {"connections", sizeof(ConnectionService), flags, start};
