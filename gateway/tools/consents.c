/* Sending a person to a vendor to consent, and keeping what they come back with. */
#include "gateway/auth/names.h"
#include "gateway/auth/publications.h"
#include "gateway/tools/connections.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"
#include "proxy/discovery.h"

#define CONSENT_LIFETIME_MS (15 * MINUTE_MS)

/* Tools can share a grant only if all of this is the same. */
static bool same_vendor(const Tool *one, const Tool *other) {
    return text_equal(one->auth.authorize_url, other->auth.authorize_url) &&
           text_equal(one->token_url.origin, other->token_url.origin) &&
           text_equal(one->token_url.path, other->token_url.path) &&
           text_equal(one->token_url.query, other->token_url.query) &&
           text_equal(one->auth.client_id, other->auth.client_id) &&
           text_equal(one->auth.client_secret, other->auth.client_secret) &&
           one->allow_private_address == other->allow_private_address && !one->mcp == !other->mcp &&
           (!one->mcp ||
            (text_equal(one->base.origin, other->base.origin) &&
             text_equal(one->base.path, other->base.path) && text_equal(one->base.query, other->base.query)));
}

/* Leaves account->tool NULL if no tool would use it. */
static Result gather_tools(const Request *request, const char *name, const char *person, Account *account) {
    Arena *arena = request->arena;
    *account =
        (Account){.secret = {.name = name, .specialist = person ? PERSON_SCOPE : "", .person = person}};
    ManifestHashes manifests;
    TRY(secrets_users(request->db, arena, request->org, "", &manifests));
    for (size_t each = 0; each < manifests.count; each++) {
        const Publication *publication;
        TRY(publication_get(request->gateway, arena, request->org, manifests.items[each], &publication));
        for (size_t i = 0; i < publication->tools.count; i++) {
            const Tool *tool = &publication->tools.items[i];
            if (tool->auth.type != AUTH_OAUTH2_CODE || !text_equal(tool->auth.secret, name) ||
                (tool->auth.per == AUTH_PER_PERSON) != (person != NULL))
                continue;
            if (account->tool && !same_vendor(account->tool, tool))
                return fail(
                    REASON_CONFLICT,
                    "The tools %s and %s both name the secret %s, but differ in their server, endpoints or "
                    "client. An operator must give each a secret of its own.",
                    account->tool->name, tool->name, name);
            account->tool = account->tool ? account->tool : tool;
            account->scope = scopes_join(arena, account->scope, tool->auth.scope);
            for (size_t at = 0; at < tool->origins.count; at++)
                if (!texts_contain(account->secret.origins, tool->origins.items[at]))
                    PUSH(arena, &account->secret.origins, tool->origins.items[at]);
        }
    }
    return ok();
}

Result account_find(const Request *request, const char *name, const char *person, Account *account) {
    const char *key;
    TRY(person_key_of(request->arena, "person", person ? person : request->caller.name, &key));
    Account shared = {0};
    if (!person)
        TRY(gather_tools(request, name, NULL, &shared));
    *account = shared;
    if (!shared.tool || request->caller.role != ROLE_ADMIN)
        TRY(gather_tools(request, name, key, account));
    if (!account->tool && shared.tool)
        return fail(REASON_FORBIDDEN, "The account %s is the whole org's, so an admin connects it.", name);
    if (!account->tool)
        return fail(REASON_NOT_FOUND,
                    "No published tool uses a secret of that name with oauth2-authorization-code%s. Apply "
                    "the tool first, "
                    "or if its secret is a pasted value, use `capgate secret set`.",
                    person ? " and \"per\": \"person\"" : "");
    return ok();
}

const char *consent_redirect_uri(const Gateway *gateway, Arena *arena) {
    return text_format(arena, "%s" CONSENT_CALLBACK_PATH, gateway_public_url(gateway, arena));
}

/* Not even an admin consents for another: the account at the vendor would be the admin's own. */
static Result check_consenter(const Request *request, const char *person) {
    if (!person)
        return secret_check_owner(request, NULL);
    if (text_equal(person, person_key(request->arena, request->caller.name)))
        return ok();
    return fail(REASON_FORBIDDEN, "This link is for %s, and you are signed in as %s.", person,
                request->caller.name);
}

static Hash sign_in_of_caller(const Caller *caller) {
    return hash_present(caller->session) ? caller->session : caller->token_hash;
}

static Bytes consent_binding(const Request *request, const StoredConsent *consent) {
    return bytes_of(text_format(request->arena, "capgate/consent/1\n%s\n%s\n%s\n%s\n%s\n%s", request->org,
                                consent->name, consent->person ? consent->person : "",
                                hash_hex(consent->state_hash).text, hash_hex(consent->begun_with).text,
                                texts_join(request->arena, consent->origins, " ")));
}

/* A client that a definition names stays in its own secret, so that changing that takes effect at once. */
static Bytes terms_text(Arena *arena, ConsentTerms terms) {
    if (terms.client_secret_name)
        terms.client.secret = NULL;
    return bytes_of(wiped_later(arena, shape_write(arena, &consent_terms_shape, &terms).data));
}

/* A registered client is kept as a secret of the org, and serves all its people at that issuer. */
static Result use_registered_client(const Request *request, Discovery *found) {
    Arena *arena = request->arena;
    ToolService *service = gateway_state(request->gateway, &tools_service);
    ConsentTerms *terms = &found->terms;
    Url token_url;
    TRY(url_parse(arena, terms->token_url, &token_url));
    Hash id = hash_of(bytes_of(text_format(arena, "%s\n%s", terms->issuer, terms->redirect_uri)));
    StoredSecret wanted = {text_format(arena, "oauth-client.%.32s", hash_hex(id).text), ""}, kept;
    PUSH(arena, &wanted.origins, token_url.origin);
    terms->registration_name = wanted.name;
    TRY(secret_find_current(request->db, arena, request->org, &wanted, &kept));
    if (kept.name && !kept.revoked_at && texts_contain(kept.origins, token_url.origin)) {
        const char *text = NULL;
        TRY(secret_open_text(service, arena, request->org, &kept, &text));
        terms->registration_version = kept.version;
        if (succeeded(shape_parse(arena, &oauth_client_shape, bytes_of(text), &terms->client)) &&
            (!terms->client.expires_at || terms->client.expires_at > wall_ms() + CONSENT_LIFETIME_MS))
            return ok();
    }
    TRY(discovery_register(service->client, arena, found, &terms->client));
    AUTO_TX Tx *tx = request_tx(request);
    bool existed;
    TRY(secret_save(
        service, tx, caller_actor(&request->caller), &wanted,
        bytes_of(wiped_later(arena, shape_write(arena, &oauth_client_shape, &terms->client).data)),
        &existed));
    terms->registration_version = wanted.version;
    return tx_commit(tx);
}

/* Whatever the account had stays, since some other tool may need it, and what the server asked for is added.
 */
static Result carry_scopes_over(const Request *request, const Account *account, ConsentTerms *terms) {
    Arena *arena = request->arena;
    StoredSecret earlier;
    ConsentTerms before;
    TRY(secret_find_current(request->db, arena, request->org, &account->secret, &earlier));
    /* One that no longer opens must not keep the account from being connected again. */
    if (!text_equal(earlier.issuer, terms->issuer) ||
        failed(connection_terms(gateway_state(request->gateway, &tools_service), arena, request->org,
                                &earlier, &before)) ||
        !text_equal(before.server, terms->server))
        return ok();
    terms->scope =
        scopes_join(arena, scopes_join(arena, terms->scope, before.asked_scope), earlier.wanted_scope);
    terms->step_ups = earlier.wanted_scope ? before.step_ups + 1 : 0;
    return ok();
}

static Result discover_terms(const Request *request, const Account *account, ConsentTerms *terms) {
    Arena *arena = request->arena;
    const ToolService *service = gateway_state(request->gateway, &tools_service);
    const ConnectionService *connections = gateway_state(request->gateway, &connections_service);
    const ToolAuth *auth = &account->tool->auth;
    Discovery found = {.server = account->tool->base, .terms = *terms};
    BearerChallenge challenge;
    TRY(discovery_probe(service->client, arena, &found, &challenge));
    if (account->scope)
        challenge.scope = account->scope;
    TRY(discovery_run(service->client, arena, challenge, &found));
    if (!account->scope)
        TRY(carry_scopes_over(request, account, &found.terms));
    /* Alone, it would take the place of the issuer's default scopes. */
    if (found.offers_refresh && found.terms.scope)
        found.terms.scope = scopes_join(arena, found.terms.scope, "offline_access");
    if (auth->client_id && !json_find(account->tool->definition, "/auth/clientAuth"))
        found.terms.client = discovery_known_client(&found, auth->client_id, NULL);
    if (!auth->client_id && found.takes_client_document && connections->client_metadata_url)
        found.terms.client.id = connections->client_metadata_url;
    if (!found.terms.client.id)
        TRY(use_registered_client(request, &found));
    *terms = found.terms;
    return ok();
}

static void record(Tx *tx, const Request *request, const char *type, const StoredConsent *consent,
                   Json *details) {
    json_set_text(details, "secret", consent->name);
    json_set_text(details, "person", consent->person);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
}

static const char *issuer_of(Arena *arena, const ConsentTerms *terms) {
    Url url;
    return terms->issuer || failed(url_parse(arena, terms->authorize_url, &url)) ? terms->issuer : url.origin;
}

Result consent_begin(const Request *request, const Account *account, const char **url) {
    Arena *arena = request->arena;
    ToolService *service = gateway_state(request->gateway, &tools_service);
    const Tool *tool = account->tool;
    TRY(check_consenter(request, account->secret.person));
    TRY(vault_load_keys(service));
    const char *server = tool->mcp ? url_text(arena, &tool->base) : NULL;
    ConsentTerms terms = {.server = server,
                          .resource = server,
                          .authorize_url = tool->auth.authorize_url,
                          .token_url = tool->auth.token_url ? url_text(arena, &tool->token_url) : NULL,
                          .revoke_url = tool->auth.revoke_url,
                          .scope = account->scope,
                          .token_params = tool->auth.token_params,
                          .allow_private_address = tool->allow_private_address,
                          .client = {.id = tool->auth.client_id, .auth = tool->auth.client_auth},
                          .client_secret_name = tool->auth.client_secret,
                          .redirect_uri = consent_redirect_uri(request->gateway, arena)};
    if (!terms.token_url)
        TRY(discover_terms(request, account, &terms));
    if (!scopes_valid(terms.scope))
        return fail(REASON_INVALID_REQUEST, "The scopes of %s pass %d bytes, or are not plain text.",
                    account->secret.name, SCOPES_SIZE_MAX);
    /* Better now than after the person has consented. */
    ConsentTerms trial = terms;
    TRY(connection_load_client(service, arena, request->org, &trial));

    /* The page that the person comes back to has only the state to tell it the org. */
    const char *state = text_format(arena, "%s.%s", request->org, random_hex(arena, 32));
    *url = consent_url(arena, &terms, state, tool->auth.authorize_params);
    StoredConsent consent = {.name = account->secret.name,
                             .person = account->secret.person,
                             .state_hash = hash_of(bytes_of(state)),
                             .begun_with = sign_in_of_caller(&request->caller),
                             .origins = account->secret.origins};
    AUTO_TX Tx *tx = request_tx(request);
    Sealed sealed;
    TRY(vault_seal(service, tx, consent_binding(request, &consent), terms_text(arena, terms), &sealed));
    consent.key_id = sealed.key_id;
    consent.box = sealed.box;
    consent_put(tx, &consent, CONSENT_LIFETIME_MS);
    record(tx, request, "secret.consent.begun", &consent,
           JSON_OF(arena, {"issuer", issuer_of(arena, &terms)}, {"scope", terms.scope}));
    return tx_commit(tx);
}

/* Whoever brings a state uses it up, so a code that came back to the wrong browser is of no use to the right
 * one. */
static Result take_consent(const Request *request, const char *state, StoredConsent *consent) {
    AUTO_TX Tx *tx = request_tx(request);
    TRY(consent_take(tx, hash_of(bytes_of(state)), consent));
    if (!consent->name)
        return fail(
            REASON_NOT_FOUND,
            "This consent has been used, has expired, or was replaced by a later one; connect again.");
    Result verdict = consent->expired ? fail(REASON_NOT_FOUND, "This consent has expired; connect again.")
                     : !hash_equal(consent->begun_with, sign_in_of_caller(&request->caller))
                         ? fail(REASON_FORBIDDEN,
                                "This consent was begun under another sign-in, so nothing was connected.")
                         : check_consenter(request, consent->person);
    if (failed(verdict))
        record(tx, request, "secret.consent.refused", consent,
               JSON_OF(request->arena, {"why", verdict.message}));
    TRY(tx_commit(tx));
    return verdict;
}

static Result record_refusal(const Request *request, const StoredConsent *consent, const ConsentTerms *terms,
                             OauthRefusal refusal, Reason reason) {
    AUTO_TX Tx *tx = request_tx(request);
    if (refusal == OAUTH_CLIENT_REFUSED && terms->registration_name)
        TRY(registration_mark_revoked(tx, terms->registration_name, terms->registration_version));
    record(tx, request, "secret.consent.refused", consent,
           JSON_OF(request->arena, {"why", reason_name(reason)}));
    return tx_commit(tx);
}

Result consent_finish(const Request *request, const ConsentAnswer *answer, StoredSecret *secret) {
    Arena *arena = request->arena;
    ToolService *service = gateway_state(request->gateway, &tools_service);
    StoredConsent consent;
    TRY(take_consent(request, answer->state, &consent));
    const Secret *plain = NULL;
    ConsentTerms terms;
    TRY(vault_open(service, arena, (Sealed){consent.key_id, consent.box}, consent_binding(request, &consent),
                   &plain));
    TRY(shape_parse(arena, &consent_terms_shape, secret_reveal(plain), &terms));
    const char *revoke_url = terms.revoke_url;
    TRY(connection_load_client(service, arena, request->org, &terms));
    terms.revoke_url = revoke_url;
    OauthToken token = {0};
    Result redeemed = consent_redeem(service->client, arena, &terms, answer, &token);
    if (failed(redeemed)) {
        TRY(record_refusal(request, &consent, &terms, token.refusal, redeemed.reason));
        return redeemed;
    }

    *secret = (StoredSecret){.name = consent.name,
                             .specialist = "",
                             .person = consent.person,
                             .origins = consent.origins,
                             .issuer = issuer_of(arena, &terms),
                             .scope = terms.scope};
    AUTO_TX Tx *tx = request_tx(request);
    bool existed;
    TRY(secret_save(service, tx, caller_actor(&request->caller), secret, terms_text(arena, terms), &existed));
    StoredOauthToken stored = {.id = connection_token_id(arena, request->org, secret)};
    oauth_token_create(tx, secret, stored.id);
    TRY(token_save(service, tx, stored, &token));
    hint_on_commit(tx, CONNECTIONS_TOPIC);
    return tx_commit(tx);
}
