/* Where an org's notices go. */
#include "gateway/notices/address.h"
#include "gateway/notices/message.h"
#include "lib/store/events.h"
#include "lib/wire/url.h"

static const char *const notice_types[] = {"approval.",       "approval.requested", "approval.approved",
                                           "approval.denied", "approval.expired",   "approval.voided",
                                           "ledger.",         "ledger.checkpoint",  NULL};

typedef struct {
    Webhook webhook;
    WebhookAddress address;
} Setting;

static Result check_setting(Arena *arena, void *value) {
    Setting *setting = value;
    Webhook *webhook = &setting->webhook;
    Url url;
    Bytes key;
    TRY(in_context(url_parse(arena, setting->address.url, &url), "url"));
    webhook->origin = url.origin;
    if (!url.secure && !webhook->allow_private_address)
        return fail(REASON_INVALID_REQUEST, "url: use https; plain HTTP goes only to a private address, with "
                                            "allowPrivateAddress (--allow-private-address)");
    for (size_t i = 0; i < webhook->types.count; i++)
        if (name_index(notice_types, webhook->types.items[i]) < 0)
            return fail(REASON_INVALID_REQUEST, "types[%zu]: use one of %s", i,
                        texts_join(arena, texts_of(notice_types), ", "));
    if (webhook->types.count == 0)
        PUSH(arena, &webhook->types, webhook->kind == WEBHOOK_SLACK ? "approval.requested" : "approval.");
    if (setting->address.secret && webhook->kind == WEBHOOK_SLACK)
        return fail(REASON_INVALID_REQUEST, "secret: Slack takes none; its URL is the secret");
    return setting->address.secret ? webhook_secret_key(arena, bytes_of(setting->address.secret), &key)
                                   : ok();
}

static const Field setting_fields[] = {
    {ENUM_FIELD("kind", Setting, webhook.kind, webhook_kind_names), .help = "Default standard."},
    {TEXT_FIELD("url", Setting, address.url), .required = true, .max = 4 * KIB, .help = "Never shown again."},
    {TEXT_FIELD("secret", Setting, address.secret), .help = "whsec_...; by default a new one, shown once."},
    {TEXTS_FIELD("types", Setting, webhook.types), .max = 32,
     .help = "Notice types, or families such as \"approval.\"."},
    {BOOL_FIELD("allowPrivateAddress", Setting, webhook.allow_private_address),
     .help = "It may be on a private network."},
    {0},
};
static const Shape setting_shape = {sizeof(Setting), setting_fields, check_setting, false};

static Json *record(Request *request, Tx *tx, const char *type, const char *origin) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "name", request_parameter(request, "name"));
    json_set_text(details, "origin", origin);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
    return details;
}

static Result set_webhook(Request *request) {
    Setting *setting = request->body;
    Webhook *webhook = &setting->webhook;
    webhook->name = request_parameter(request, "name");
    if (!name_is_plain(webhook->name, 64, "_-"))
        return fail(REASON_INVALID_REQUEST, "a webhook's name has 1 to 64 letters, digits, _ and -");
    const char *made = NULL;
    if (webhook->kind == WEBHOOK_STANDARD && !setting->address.secret)
        setting->address.secret = made = webhook_secret_generate(request->arena);
    AUTO_TX Tx *tx = request_tx(request);
    TRY(webhook_address_save(request->gateway, tx, webhook->name, webhook->origin, setting->address,
                             request->caller.name));
    Rows created;
    webhook_put(tx, webhook, &created);
    Json *reply = record(request, tx, "admin.webhook.set", webhook->origin);
    TRY(tx_commit(tx));
    json_set_text(reply, "kind", webhook_kind_names[webhook->kind]);
    json_set(reply, "types", json_new_texts(request->arena, webhook->types));
    json_set_text(reply, "secret", made);
    return reply_json(request, row_bool(rows_at(&created, 0), 0) ? 201 : 200, reply);
}

static Result remove_webhook(Request *request) {
    const char *name = request_parameter(request, "name");
    AUTO_TX Tx *tx = request_tx(request);
    Rows removed;
    TRY(webhook_address_erase(tx, name));
    webhook_delete(tx, name, &removed);
    TRY(tx_flush(tx));
    if (removed.affected == 0)
        return fail(REASON_NOT_FOUND, "there is no webhook %s", name);
    record(request, tx, "admin.webhook.removed", NULL);
    return tx_commit(tx);
}

static Result test_webhook(Request *request) {
    const char *name = request_parameter(request, "name");
    AUTO_TX Tx *tx = request_tx(request);
    Rows posted;
    notices_post_to(tx, name,
                    &(Notice){"webhook.test", "This webhook works.", "/", json_new_object(request->arena)},
                    &posted);
    TRY(tx_commit(tx));
    return posted.affected
               ? ok()
               : fail(REASON_NOT_FOUND, "there is no webhook %s, or it is disabled; set it again", name);
}

static Result list_webhooks(Request *request) {
    Json *reply = json_new_object(request->arena), *webhooks = json_set_array(reply, "webhooks");
    for (size_t i = 0; i < request->orgs.count; i++)
        TRY(webhooks_list(request->db, request->orgs.items[i], webhooks));
    return reply_json(request, 200, reply);
}

const Route webhooks_routes[] = {
    {PEOPLE_LISTENER, "PUT", "/v1/webhooks/{name}", ALLOW_ADMIN, set_webhook, "Add or replace a webhook.",
     .body = &setting_shape},
    {PEOPLE_LISTENER, "DELETE", "/v1/webhooks/{name}", ALLOW_ADMIN, remove_webhook,
     "Remove a webhook and its undelivered notices."},
    {PEOPLE_LISTENER, "POST", "/v1/webhooks/{name}/test", ALLOW_ADMIN, test_webhook, "Queue a test notice."},
    {PEOPLE_LISTENER, "GET", "/v1/webhooks", ALLOW_OPS | ALLOW_AUDITOR, list_webhooks,
     "List webhooks, and how their deliveries stand.", .scope = MANY_ORGS},
    {0},
};
