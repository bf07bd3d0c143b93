#include "gateway/auth/admission.h"
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/store/events.h"

#define VALUE_MAX (64 * KIB)

typedef struct {
    const char *value;
    const char *specialist;
    Texts origins;
} SecretOrder;

static const Field order_fields[] = {
    {TEXT_FIELD("value", SecretOrder, value), .required = true, .min = 1, .max = VALUE_MAX,
     .help = "It can never be read back."},
    {TEXT_FIELD("specialist", SecretOrder, specialist), .help = "Set it for this specialist alone."},
    {TEXTS_FIELD("origins", SecretOrder, origins), .max = 32,
     .help = "Where it may be sent. Default: the origins of the published tools that name it."},
    {0},
};
static const Shape order_shape = {sizeof(SecretOrder), order_fields, NULL, false};

static const Field owner_fields[] = {
    {TEXT_FIELD("specialist", SecretOrder, specialist), .help = "That specialist's own, not the org's."},
    {0},
};
static const Shape owner_shape = {sizeof(SecretOrder), owner_fields, NULL, false};

static Json *describe(Arena *arena, const StoredSecret *secret) {
    Json *json = json_new_object(arena);
    json_set_text(json, "name", secret->name);
    json_set_text(json, "specialist", *secret->specialist ? secret->specialist : NULL);
    json_set_int(json, "version", secret->version);
    json_set(json, "origins", json_new_texts(arena, secret->origins));
    json_set_text(json, "keyId", secret->key_id);
    json_set_time(json, "createdAt", secret->created_at);
    json_set_text(json, "createdBy", secret->created_by);
    json_set_time(json, "endedAt", secret->ended_at);
    return json;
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
    return reply_json(request, existed ? 200 : 201, describe(request->arena, &secret));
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

static Result reply_list(Request *request, const char *name) {
    AUTO_TX Tx *tx = request_tx(request);
    StoredSecrets secrets;
    TRY(secrets_list(tx, name, &secrets));
    if (name && secrets.count == 0)
        return fail(REASON_NOT_FOUND, "There has never been a secret named %s.", name);
    Json *reply = json_new_object(request->arena), *rows = json_set_array(reply, "secrets");
    for (size_t i = 0; i < secrets.count; i++)
        json_append(rows, describe(request->arena, &secrets.items[i]));
    return reply_json(request, 200, reply);
}

static Result list(Request *request) {
    return reply_list(request, NULL);
}

static Result versions(Request *request) {
    return reply_list(request, request_parameter(request, "name"));
}

static Result rekey(Request *request) {
    TRY(request_enter_system(request, ALLOW_ADMIN));
    Resealing done;
    TRY(vault_rekey(gateway_state(request->gateway, &tools_service), request->arena,
                    (Actor){request->caller.name, role_names[ROLE_ADMIN]}, &done));
    Json *reply = json_new_object(request->arena);
    json_set_text(reply, "keyId", done.key_id);
    json_set_int(reply, "secrets", done.secrets);
    json_set_int(reply, "tokens", done.tokens);
    json_set(reply, "unopened", json_new_texts(request->arena, done.unopened));
    return reply_json(request, 200, reply);
}

const Route secrets_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/secrets", ALLOW_OPS | ALLOW_AUDITOR, list,
     "List the org's secrets, without their values."},
    {PEOPLE_LISTENER, "GET", "/v1/secrets/{name}", ALLOW_OPS | ALLOW_AUDITOR, versions,
     "List every version of a secret, without values."},
    {PEOPLE_LISTENER, "PUT", "/v1/secrets/{name}", ALLOW_ADMIN, set, "Set a new version of a secret.",
     .body = &order_shape},
    {PEOPLE_LISTENER, "DELETE", "/v1/secrets/{name}", ALLOW_ADMIN, erase, "Erase a secret.",
     .query = &owner_shape},
    {PEOPLE_LISTENER, "POST", "/v1/master-key/rekey", ALLOW_ADMIN, rekey,
     "Seal every org's secrets under the newest master key.", .scope = NO_ORG},
    {0},
};
