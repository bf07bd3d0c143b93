/* An org's secrets. A value goes in and is sealed; no reply or event ever holds it. */
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/store/events.h"

#define VALUE_MAX (64 * KIB)

typedef struct {
    const char *value;
    const char *specialist;
    Texts origins;
} SecretOrder;

static const Shape order_shape =
    SHAPE(SecretOrder,
          {TEXT_FIELD("value", SecretOrder, value), .required = true, .min = 1, .max = VALUE_MAX,
           .help = "It can never be read back."},
          {TEXT_FIELD("specialist", SecretOrder, specialist), .help = "Set it for this specialist alone."},
          {TEXTS_FIELD("origins", SecretOrder, origins), .max = 32,
           .help = "Where it may be sent. Default: the origins of the published tools that name it."});

static const Shape owner_shape = SHAPE(SecretOrder, {TEXT_FIELD("specialist", SecretOrder, specialist),
                                                     .help = "That specialist's own, not the org's."});

static const Shape secret_shape = REPLY(
    "Secret", StoredSecret, ALWAYS(TEXT, "name", StoredSecret, name),
    IF_SET(TEXT, "specialist", StoredSecret, specialist), ALWAYS(INT, "version", StoredSecret, version),
    ALWAYS(TEXTS, "origins", StoredSecret, origins), IF_SET(TEXT, "keyId", StoredSecret, key_id),
    IF_SET(TIME, "createdAt", StoredSecret, created_at), ALWAYS(TEXT, "createdBy", StoredSecret, created_by),
    IF_SET(TIME, "endedAt", StoredSecret, ended_at));

static Json *describe(Arena *arena, StoredSecret secret) {
    secret.specialist = *secret.specialist ? secret.specialist : NULL;
    return shape_encode(arena, &secret_shape, &secret);
}

static Result identify(const Request *request, const SecretOrder *order, StoredSecret *secret) {
    *secret = (StoredSecret){.name = request_parameter(request, "name"),
                             .specialist = order->specialist ? order->specialist : ""};
    if (!secret_name_valid(secret->name))
        return fail(REASON_INVALID_REQUEST, "A secret's name has 1 to 64 letters, digits and _ - .");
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
    TRY(secrets_users(request->db, arena, request->org, secret->specialist, &manifests));
    for (size_t each = 0; each < manifests.count; each++) {
        const Publication *publication;
        TRY(publication_get(request->gateway, arena, request->org, manifests.items[each], &publication));
        for (size_t i = 0; i < publication->tools.count; i++) {
            const Tool *tool = &publication->tools.items[i];
            if (!text_equal(tool->auth.secret, secret->name))
                continue;
            TRY(vendor_secret_check(tool, bytes_of(order->value)));
            for (size_t at = 0; order->origins.count == 0 && at < tool->origins.count; at++)
                add_origin(arena, secret, tool->origins.items[at]);
        }
    }
    if (secret->origins.count == 0)
        return fail(REASON_INVALID_REQUEST,
                    "No published tool names the secret %s; apply the tool first, or say with --origin "
                    "where the secret may be sent.",
                    secret->name);
    return ok();
}

static void record(Tx *tx, const Request *request, const char *type, const StoredSecret *secret) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "secret", secret->name);
    json_set_text(details, "specialist", *secret->specialist ? secret->specialist : NULL);
    json_set_int(details, "secretVersion", secret->version);
    json_set(details, "origins",
             secret->origins.count ? json_new_texts(request->arena, secret->origins) : NULL);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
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
    const char *held;
    bool existed;
    TRY(sealing_key_hold(tx, &held)); /* before any row's lock, as in a rekeying */
    TRY(secret_end(tx, secret.name, secret.specialist, &secret.version, &existed));
    secret.version++;
    Sealed sealed;
    TRY(vault_seal(gateway_state(request->gateway, &tools_service), tx,
                   secret_binding(request->arena, request->org, &secret), bytes_of(order->value), &sealed));
    secret.key_id = sealed.key_id;
    secret.box = sealed.box;
    secret.created_at = wall_ms();
    secret.created_by = request->caller.name;
    secret_insert(tx, &secret);
    record(tx, request, "admin.secret.set", &secret);
    TRY(tx_commit(tx));
    return reply_json(request, existed ? 200 : 201, describe(request->arena, secret));
}

static Result erase(Request *request) {
    StoredSecret secret;
    TRY(identify(request, request->query, &secret));
    AUTO_TX Tx *tx = request_tx(request);
    bool existed;
    TRY(secret_end(tx, secret.name, secret.specialist, &secret.version, &existed));
    if (!existed)
        return fail(REASON_NOT_FOUND, "There is no secret named %s for %s.", secret.name,
                    *secret.specialist ? secret.specialist : "the whole org");
    record(tx, request, "admin.secret.deleted", &secret);
    return tx_commit(tx);
}

static Result reply_secrets(Request *request, const char *name) {
    AUTO_TX Tx *tx = request_tx(request);
    StoredSecrets secrets;
    TRY(secrets_list(tx, name, &secrets));
    if (name && secrets.count == 0)
        return fail(REASON_NOT_FOUND, "There has never been a secret named %s.", name);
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
    {ON_PEOPLE("GET", "/v1/secrets"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .handler = list,
     .reply = LIST_OF("secrets", &secret_shape), .summary = "List the org's secrets, without their values."},
    {ON_PEOPLE("GET", "/v1/secrets/{name}"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .handler = versions,
     .reply = LIST_OF("secrets", &secret_shape),
     .summary = "List every version of a secret, without values."},
    {ON_PEOPLE("PUT", "/v1/secrets/{name}"), .allowed = ALLOW_ADMIN, .body = &order_shape, .handler = set,
     .other_status = 201, .reply = &secret_shape, .summary = "Set a new version of a secret."},
    {ON_PEOPLE("DELETE", "/v1/secrets/{name}"), .allowed = ALLOW_ADMIN, .query = &owner_shape,
     .handler = erase, .summary = "Erase a secret."},
    {ON_PEOPLE("POST", "/v1/master-key/rekey"), .allowed = ALLOW_ADMIN, .scope = WHOLE_DEPLOYMENT,
     .handler = rekey, .reply = &rekeyed_shape,
     .summary = "Seal every org's secrets under the newest master key."},
    {0},
};
