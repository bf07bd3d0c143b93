/* Revoking a key, manifest, build, certificate or token. */
#include "lib/store/revocations.h"
#include "gateway/auth/admission.h"
#include "gateway/auth/revocation.h"
#include "gateway/frame/credentials.h"
#include "gateway/frame/paging.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

typedef enum { KIND_UNSET, KIND_KEY, KIND_MANIFEST, KIND_BUILD, KIND_CERTIFICATE, KIND_TOKEN } Kind;
static const char *const kind_names[] = {"", "key", "manifest", "build", "certificate", "token", NULL};

typedef struct {
    Kind kind;
    const char *subject;
    const char *comment;
    bool keep_issued;
} Order;

/* The system org cannot look into the others, so the form of a subject is what catches a slip there. */
static Result check_order(Arena *arena, void *value) {
    (void)arena;
    const Order *order = value;
    Hash hash;
    uint8_t key[16];
    bool is_hash = hash_parse(order->subject, &hash);
    if ((order->kind == KIND_MANIFEST || order->kind == KIND_BUILD) && !is_hash)
        return fail(REASON_INVALID_REQUEST,
                    "subject: a %s is named by its whole hash, sha256: and 64 hex digits",
                    kind_names[order->kind]);
    if (order->kind == KIND_KEY && !hex_decode(bytes_of(order->subject), key, sizeof key))
        return fail(REASON_INVALID_REQUEST, "subject: a key is named by its id, 32 hex digits");
    if (order->kind == KIND_CERTIFICATE && !is_hash && !name_is_plain(order->subject, 128, "-_."))
        return fail(REASON_INVALID_REQUEST, "subject: give a fingerprint, a runner's id or a worker's name");
    if (order->kind == KIND_TOKEN && !text_starts_with(order->subject, "token_") &&
        !text_starts_with(order->subject, "bootstrap_"))
        return fail(REASON_INVALID_REQUEST,
                    "subject: give the token's id (token_... or bootstrap_...), never the token");
    if (order->keep_issued && order->kind != KIND_TOKEN)
        return fail(REASON_INVALID_REQUEST, "keepIssued: only a token issues others");
    return ok();
}

static const Field order_fields[] = {
    {ENUM_FIELD("kind", Order, kind, kind_names), .required = true},
    {TEXT_FIELD("subject", Order, subject), .required = true, .max = 128},
    {TEXT_FIELD("comment", Order, comment), .max = 2 * KIB},
    {BOOL_FIELD("keepIssued", Order, keep_issued),
     .help = "For a token: leave those that descend from it alone."},
    {0},
};
static const Shape order_shape = {sizeof(Order), order_fields, check_order};

static bool trusted_key(const Gateway *gateway, const char *id) {
    PublicKeys keys = gateway->credentials->manifest_keys;
    for (size_t i = 0; i < keys.count; i++)
        if (text_equal(key_id(keys.items[i]).text, id))
            return true;
    return false;
}

static Result find_subject(const Request *request, Tx *tx, const Order *order, const char **subject) {
    Hash fingerprint;
    const char *holder = NULL;
    if (order->kind == KIND_CERTIFICATE && hash_parse(order->subject, &fingerprint))
        TRY(revocations_certificate_holder(tx, fingerprint, &holder));
    *subject = holder ? holder : order->subject;
    bool known = text_equal(request->org, SYSTEM_ORG) ||
                 (order->kind == KIND_KEY && trusted_key(request->gateway, *subject));
    if (!known)
        TRY(revocations_subject_known(tx, kind_names[order->kind], *subject, &known));
    return known ? ok()
                 : fail(REASON_NOT_FOUND, "org %s has no %s %s", request->org, kind_names[order->kind],
                        *subject);
}

static void record(const Request *request, Tx *tx, const char *kind, const char *subject,
                   const char *issuer_id) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "kind", kind);
    json_set_text(details, "subject", subject);
    json_set_text(details, "issuedBy", issuer_id);
    events_append(tx, &(Event){"admin.revoked", .actor = caller_actor(&request->caller), .details = details});
}

/* Whoever stole a token may have made others with it. Someone who is only replacing theirs is warned. */
static Result revoke_issued(const Request *request, Tx *tx, const Revocation *revocation, Texts *ids) {
    TRY(revocations_insert_issued(tx, revocation, ids));
    if (texts_contain(*ids, request->caller.token_id))
        return fail(REASON_CONFLICT,
                    "nothing was revoked, since your own token descends from that one and would go with it. "
                    "To retire it alone, say --keep-issued (keepIssued); to end all that it issued, use a "
                    "token from `capgate token first-admin`");
    for (size_t i = 0; i < ids->count; i++)
        record(request, tx, revocation->kind, ids->items[i], revocation->subject);
    return ok();
}

static Result revoke_subject(Request *request) {
    const Order *order = request->body;
    Revocation revocation = {kind_names[order->kind], .comment = order->comment,
                             .revoked_by = request->caller.name};
    AUTO_TX Tx *tx = request_tx(request);
    TRY(find_subject(request, tx, order, &revocation.subject));
    Texts issued = {0};
    if (order->kind == KIND_TOKEN && !order->keep_issued)
        TRY(revoke_issued(request, tx, &revocation, &issued));
    bool created;
    TRY(revocations_insert(tx, &revocation, &created));
    if (created)
        record(request, tx, revocation.kind, revocation.subject, NULL);
    if (created || issued.count > 0)
        hint_on_commit(tx, REVOCATIONS_TOPIC);
    TRY(tx_commit(tx));
    ListPage found = page_of_one(request->arena, request->org);
    TRY(revocations_list(request->db, revocation.kind, revocation.subject, &found));
    if (issued.count > 0)
        json_set(json_at(found.rows, 0), "alsoRevoked", json_new_texts(request->arena, issued));
    return reply_json(request, created ? 201 : 200, json_at(found.rows, 0));
}

static Result revocations_in(Request *request, ListPage *page) {
    return revocations_list(request->db, NULL, NULL, page);
}

static Result list_revocations(Request *request) {
    request->orgs = request_orgs_and_system(request);
    return reply_list(request);
}

const Route revocations_routes[] = {
    {ON_PEOPLE("POST", "/v1/revocations"), .allowed = ALLOW_OPS, .body = &order_shape,
     .handler = revoke_subject, .other_status = 201, .reply = &revocation_row,
     .summary = "Revoke a key, manifest, build, certificate or token, at once and for ever."},
    {ON_PEOPLE("GET", "/v1/revocations"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = MANY_ORGS,
     .query = &page_query_shape, .handler = list_revocations, .list = revocations_in, .order = PAGE_BY_ORG,
     .reply = PAGE_OF("revocations", &revocation_row), .summary = "List revocations."},
    {0},
};
