/* Where an org's notices go. */
#include "gateway/notices/address.h"
#include "gateway/notices/message.h"
#include "lib/store/events.h"
#include "lib/wire/url.h"

static const char *const notice_types[] = {"approval.",
                                           "approval.requested",
                                           "approval.approved",
                                           "approval.denied",
                                           "approval.expired",
                                           "approval.voided",
                                           "ledger.",
                                           "ledger.checkpoint",
                                           "secret.",
                                           "secret.revoked",
                                           NULL};

typedef struct {
    Webhook webhook;
    WebhookAddress address;
    bool generated; /* its secret, which is then shown once */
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

static const Shape webhook_shape =
    REPLY(NULL, Setting, ALWAYS(TEXT, "name", Webhook, name), ALWAYS(TEXT, "origin", Webhook, origin),
          ALWAYS(ENUM, "kind", Webhook, kind, webhook_kind_names), ALWAYS(TEXTS, "types", Webhook, types),
          WHEN(generated, TEXT, "secret", Setting, address.secret));

static void record(Request *request, Tx *tx, const char *type, const char *origin) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "name", request_parameter(request, "name"));
    json_set_text(details, "origin", origin);
    events_append(tx, &(Event){type, .actor = caller_actor(&request->caller), .details = details});
}

static Result set_webhook(Request *request) {
    Setting *setting = request->body;
    Webhook *webhook = &setting->webhook;
    webhook->name = request_parameter(request, "name");
    if (!name_is_plain(webhook->name, 64, "_-"))
        return fail(REASON_INVALID_REQUEST, "a webhook's name has 1 to 64 letters, digits, _ and -");
    setting->generated = webhook->kind == WEBHOOK_STANDARD && !setting->address.secret;
    if (setting->generated)
        setting->address.secret = webhook_secret_generate(request->arena);
    AUTO_TX Tx *tx = request_tx(request);
    TRY(webhook_address_save(request->gateway, tx, webhook->name, webhook->origin, setting->address,
                             request->caller.name));
    Rows created;
    webhook_put(tx, webhook, &created);
    record(request, tx, "admin.webhook.set", webhook->origin);
    TRY(tx_commit(tx));
    return reply_shape(request, row_bool(rows_at(&created, 0), 0) ? 201 : 200, &webhook_shape, setting);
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

static Result webhooks_in(Request *request, ListPage *page) {
    return webhooks_list(request->db, page->org, page->rows);
}

const Route webhooks_routes[] = {
    {ON_PEOPLE("PUT", "/v1/webhooks/{name}"), .allowed = ALLOW_ADMIN, .body = &setting_shape,
     .handler = set_webhook, .other_status = 201, .reply = &webhook_shape,
     .summary = "Add or replace a webhook."},
    {ON_PEOPLE("DELETE", "/v1/webhooks/{name}"), .allowed = ALLOW_ADMIN, .handler = remove_webhook,
     .summary = "Remove a webhook and its undelivered notices."},
    {ON_PEOPLE("POST", "/v1/webhooks/{name}/test"), .allowed = ALLOW_ADMIN, .handler = test_webhook,
     .summary = "Queue a test notice."},
    {ON_PEOPLE("GET", "/v1/webhooks"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = MANY_ORGS,
     .list = webhooks_in, .reply = LIST_OF("webhooks", &webhook_row),
     .summary = "List webhooks, and how their deliveries stand."},
    {0},
};
