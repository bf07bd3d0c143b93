/* The secrets of an org and of its people. A value goes in and is sealed; no reply or event ever holds it. */
#include "gateway/auth/names.h"
#include "gateway/tools/connections.h"

#define VALUE_MAX (64 * KIB)

typedef struct {
    const char *value;
    const char *specialist;
    const char *person;
    Texts origins;
} SecretOrder;

static const Shape order_shape =
    SHAPE(SecretOrder,
          {TEXT_FIELD("value", SecretOrder, value), .required = true, .min = 1, .max = VALUE_MAX,
           .help = "It can never be read back."},
          {TEXT_FIELD("specialist", SecretOrder, specialist), .help = "Set it for this specialist alone."},
          {TEXT_FIELD("person", SecretOrder, person), .max = 256, .help = "Set it as this person's own."},
          {TEXTS_FIELD("origins", SecretOrder, origins), .max = 32,
           .help = "Where it may be sent. Default: the origins of the published tools that name it."});

static const Shape owner_shape = SHAPE(
    SecretOrder,
    {TEXT_FIELD("specialist", SecretOrder, specialist), .help = "That specialist's own, not the org's."},
    {TEXT_FIELD("person", SecretOrder, person), .max = 256, .help = "That person's own."});
static const Shape filter_shape = SHAPE(
    SecretOrder, {TEXT_FIELD("person", SecretOrder, person), .max = 256, .help = "Only that person's."});

typedef enum { SECRET_CONNECTED, SECRET_REVOKED, SECRET_ENDED } SecretState;
static const char *const state_names[] = {"connected", "revoked", "ended", NULL};

typedef struct {
    StoredSecret stored;
    SecretState state;
} SecretView;

static const Shape secret_shape = REPLY(
    "Secret", SecretView, ALWAYS(TEXT, "name", StoredSecret, name),
    IF_SET(TEXT, "specialist", StoredSecret, specialist), IF_SET(TEXT, "person", StoredSecret, person),
    ALWAYS(INT, "version", StoredSecret, version), ALWAYS(ENUM, "state", SecretView, state, state_names),
    ALWAYS(TEXTS, "origins", StoredSecret, origins), IF_SET(TEXT, "keyId", StoredSecret, key_id),
    IF_SET(TIME, "createdAt", StoredSecret, created_at), ALWAYS(TEXT, "createdBy", StoredSecret, created_by),
    IF_SET(TEXT, "issuer", StoredSecret, issuer), IF_SET(TEXT, "scope", StoredSecret, scope),
    IF_SET(TIME, "revokedAt", StoredSecret, revoked_at), IF_SET(TIME, "endedAt", StoredSecret, ended_at));

static Json *describe(Arena *arena, StoredSecret secret) {
    secret.specialist = *secret.specialist && !secret.person ? secret.specialist : NULL;
    SecretState state = secret.ended_at     ? SECRET_ENDED
                        : secret.revoked_at ? SECRET_REVOKED
                                            : SECRET_CONNECTED;
    return shape_encode(arena, &secret_shape, &(SecretView){secret, state});
}

/* Which secret is to change, if the caller may change it. */
static Result identify(const Request *request, const SecretOrder *order, StoredSecret *secret) {
    *secret = (StoredSecret){.name = request_parameter(request, "name"),
                             .specialist = order->person       ? PERSON_SCOPE
                                           : order->specialist ? order->specialist
                                                               : ""};
    TRY(person_key_of(request->arena, "person", order->person, &secret->person));
    TRY(secret_check_owner(request, secret->person));
    if (!secret_name_valid(secret->name))
        return fail(REASON_INVALID_REQUEST, "A secret's name has 1 to 64 letters, digits and _ - .");
    if (order->specialist && order->person)
        return fail(REASON_INVALID_REQUEST,
                    "A person's secret serves every specialist; name one or the other.");
    if (order->specialist && !name_is_plain(order->specialist, 63, "_-"))
        return fail(REASON_INVALID_REQUEST, "specialist: must have 1 to 63 letters, digits and _ -");
    return ok();
}

static void add_origin(Arena *arena, StoredSecret *secret, const char *origin) {
    if (!texts_contain(secret->origins, origin))
        PUSH(arena, &secret->origins, origin);
}

static Result take_origins(Arena *arena, Texts given, StoredSecret *secret) {
    for (size_t i = 0; i < given.count; i++) {
        Url url;
        TRY(in_context(url_parse(arena, given.items[i], &url), "origins"));
        add_origin(arena, secret, url.origin);
    }
    return ok();
}

/* Checks the value against each published tool that will use it, and takes their origins unless some were
 * given. */
static Result fit_to_tools(const Request *request, const SecretOrder *order, StoredSecret *secret) {
    Arena *arena = request->arena;
    ManifestHashes manifests;
    TRY(secrets_users(request->db, arena, request->org, secret->person ? "" : secret->specialist,
                      &manifests));
    bool used = false, personal = false;
    for (size_t each = 0; each < manifests.count; each++) {
        const Publication *publication;
        TRY(publication_get(request->gateway, arena, request->org, manifests.items[each], &publication));
        for (size_t i = 0; i < publication->tools.count; i++) {
            const Tool *tool = &publication->tools.items[i];
            /* An OAuth2 client's secret goes to the token endpoint alone. */
            if (!secret->person && order->origins.count == 0 && tool->auth.token_url &&
                text_equal(tool->auth.client_secret, secret->name))
                add_origin(arena, secret, tool->token_url.origin);
            if (!text_equal(tool->auth.secret, secret->name) ||
                (secret->person && tool->auth.per != AUTH_PER_PERSON))
                continue;
            TRY(vendor_secret_check(tool, bytes_of(order->value)));
            personal |= tool->auth.per == AUTH_PER_PERSON;
            if (!secret->person && tool->auth.per == AUTH_PER_PERSON)
                continue;
            used = true;
            for (size_t at = 0; order->origins.count == 0 && at < tool->origins.count; at++)
                add_origin(arena, secret, tool->origins.items[at]);
        }
    }
    /* Or it would look connected while the tools went on using the org's. An admin may set one in advance. */
    if (secret->person && !used && (secret->origins.count == 0 || request->caller.role != ROLE_ADMIN))
        return fail(REASON_INVALID_REQUEST,
                    "No published tool takes the secret %s from each person; apply one whose auth has "
                    "\"per\": \"person\" first.",
                    secret->name);
    if (secret->origins.count == 0 && personal)
        return fail(REASON_INVALID_REQUEST,
                    "The published tools take the secret %s from each person, and would not use this one. "
                    "Say whose it is with --person.",
                    secret->name);
    if (secret->origins.count == 0)
        return fail(REASON_INVALID_REQUEST,
                    "No published tool names the secret %s; apply the tool first, or say with --origin "
                    "where the secret may be sent.",
                    secret->name);
    return ok();
}

static Result set(Request *request) {
    const SecretOrder *order = request->body;
    wiped_later(request->arena, order->value);
    StoredSecret secret;
    TRY(identify(request, order, &secret));
    TRY(secret_check_pasted(bytes_of(order->value)));
    TRY(take_origins(request->arena, order->origins, &secret));
    TRY(fit_to_tools(request, order, &secret));
    AUTO_TX Tx *tx = request_tx(request);
    bool existed;
    TRY(secret_save(gateway_state(request->gateway, &tools_service), tx, caller_actor(&request->caller),
                    &secret, bytes_of(order->value), &existed));
    TRY(tx_commit(tx));
    return reply_json(request, existed ? 200 : 201, describe(request->arena, secret));
}

static Result erase(Request *request) {
    StoredSecret secret;
    TRY(identify(request, request->query, &secret));
    HeldGrant grant;
    TRY(connection_hold(request, &secret, &grant));
    AUTO_TX Tx *tx = request_tx(request);
    bool existed;
    TRY(secret_end(tx, &secret, &existed));
    if (!existed)
        return fail(REASON_NOT_FOUND, "There is no secret named %s for %s.", secret.name,
                    secret.person        ? secret.person
                    : *secret.specialist ? secret.specialist
                                         : "the whole org");
    secret_record(tx, caller_actor(&request->caller), "admin.secret.deleted", &secret);
    TRY(tx_commit(tx));
    return connection_give_back(request, &grant);
}

/* Those who do not oversee the org see only their own. */
static Result choose_person(const Request *request, const char **person) {
    TRY(person_key_of(request->arena, "person", ((const SecretOrder *)request->query)->person, person));
    if (role_allowed(request->caller.role, ALLOW_OPS | ALLOW_AUDITOR))
        return ok();
    const char *asked = *person;
    TRY(person_key_of(request->arena, "your name", request->caller.name, person));
    return !asked || text_equal(asked, *person)
               ? ok()
               : fail(REASON_FORBIDDEN, "The role %s sees only its own secrets.",
                      role_names[request->caller.role]);
}

static Result reply_secrets(Request *request, const char *name) {
    const char *person;
    TRY(choose_person(request, &person));
    AUTO_TX Tx *tx = request_tx(request);
    StoredSecrets secrets;
    TRY(secrets_list(tx, name, person, &secrets));
    if (name && secrets.count == 0)
        return fail(REASON_NOT_FOUND, "There has never been a secret named %s%s%s.", name,
                    person ? " for " : "", person ? person : "");
    Json *rows = json_new_array(request->arena);
    for (size_t i = 0; i < secrets.count; i++)
        json_append(rows, describe(request->arena, secrets.items[i]));
    return reply_rows(request, 200, rows);
}

static Result list(Request *request) {
    return reply_secrets(request, NULL);
}

static Result versions(Request *request) {
    return reply_secrets(request, request_parameter(request, "name"));
}

static const Shape rekeyed_shape = REPLY(
    NULL, Resealing, ALWAYS(TEXT, "keyId", Resealing, key_id), ALWAYS(INT, "secrets", Resealing, secrets),
    ALWAYS(INT, "tokens", Resealing, tokens), ALWAYS(TEXTS, "unopened", Resealing, unopened));

static Result rekey(Request *request) {
    Resealing done;
    TRY(vault_rekey(gateway_state(request->gateway, &tools_service), request->arena,
                    (Actor){request->caller.name, role_names[ROLE_ADMIN]}, &done));
    return reply_shape(request, 200, &rekeyed_shape, &done);
}

const Route secrets_routes[] = {
    {ON_PEOPLE("GET", "/v1/secrets"), .allowed = ALLOW_PEOPLE, .query = &filter_shape, .handler = list,
     .reply = LIST_OF("secrets", &secret_shape),
     .summary =
         "List secrets, without their values. Admins, ops and auditors see all, and others their own."},
    {ON_PEOPLE("GET", "/v1/secrets/{name}"), .allowed = ALLOW_PEOPLE, .query = &filter_shape,
     .handler = versions, .reply = LIST_OF("secrets", &secret_shape),
     .summary = "List every version of a secret, without values."},
    {ON_PEOPLE("PUT", "/v1/secrets/{name}"), .allowed = ALLOW_OWNERS, .body = &order_shape, .handler = set,
     .other_status = 201, .reply = &secret_shape,
     .summary = "Set a new version of a secret: one's own, or for an admin any."},
    {ON_PEOPLE("DELETE", "/v1/secrets/{name}"), .allowed = ALLOW_OWNERS, .query = &owner_shape,
     .handler = erase, .summary = "Erase a secret: one's own, or for an admin any."},
    {ON_PEOPLE("POST", "/v1/master-key/rekey"), .allowed = ALLOW_ADMIN, .scope = WHOLE_DEPLOYMENT,
     .handler = rekey, .reply = &rekeyed_shape,
     .summary = "Seal every org's secrets under the newest master key."},
    {0},
};
