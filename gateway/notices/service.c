/* Delivers the outbox. Each webhook has one sender at a time among all gateways, so a slow one holds up no
 * other. */
#include "gateway/notices/address.h"
#include "gateway/notices/message.h"
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

#include <string.h>

#define SEND_TIMEOUT_MS (15 * SECOND_MS)
#define LEASE_MS (SEND_TIMEOUT_MS + 5 * SECOND_MS)
enum { POLL_MS = 1000, CALM_MS = 20, SENDERS_MAX = 64 };

typedef struct {
    const char *public_url;
    Gateway *gateway;
    size_t senders;
    HttpCancel cancel;
} Outbox;

static const Flag flags[] = {
    {"public-url", FLAG_TEXT, offsetof(Outbox, public_url), "URL",
     "Where people reach the dashboard, for links in notices and for connecting accounts."},
    {0},
};

static Result send_notice(Outbox *outbox, Arena *arena, const Sending *sending, HttpReply *reply) {
    Gateway *gateway = outbox->gateway;
    const Webhook *webhook = &sending->webhook;
    WebhookAddress address;
    TRY(webhook_address_open(gateway, arena, webhook->org, webhook->name, &address));
    HttpCall call = {"POST",
                     address.url,
                     .content_type = "application/json",
                     .body = notice_body(arena, sending, gateway_public_url(gateway, arena)),
                     .timeout_ms = SEND_TIMEOUT_MS,
                     .reply_max = MIB,
                     .cancel = &outbox->cancel};
    if (webhook->allow_private_address)
        call.reach = text_starts_with(webhook->origin, "https:") ? REACH_ANY : REACH_PRIVATE;
    if (address.secret) {
        Bytes key;
        int64_t seconds = sending->now / SECOND_MS;
        TRY(webhook_secret_key(arena, bytes_of(address.secret), &key));
        PUSH(arena, &call.headers, (HttpHeader){"webhook-id", sending->id});
        PUSH(arena, &call.headers,
             (HttpHeader){"webhook-timestamp", text_format(arena, "%lld", (long long)seconds)});
        PUSH(arena, &call.headers,
             (HttpHeader){"webhook-signature",
                          webhook_signature(arena, key, sending->id, seconds, call.body)});
    }
    const ToolService *tools = gateway_state(gateway, &tools_service);
    return http_send(tools->client, arena, &call, reply);
}

static void record_loss(Tx *tx, const Sending *sending, const char *type) {
    Json *details = json_new_object(tx_arena(tx));
    json_set_text(details, "webhook", sending->webhook.name);
    json_set_text(details, "noticeId", sending->id);
    json_set_text(details, "noticeType", sending->notice.type);
    events_append(tx, &(Event){type, .actor = {"gateway", "system"}, .details = details});
}

/* *more says whether the next notice can follow at once. */
static Result deliver_next(Outbox *outbox, const Webhook *webhook, bool *more) {
    AUTO_ARENA Arena *arena = arena_new();
    Sending sending;
    *more = false;
    TRY(sending_claim(outbox->gateway->db, arena, webhook->org, webhook->name, LEASE_MS, &sending));
    if (!sending.id)
        return ok();
    HttpReply reply = {0};
    Result sent = send_notice(outbox, arena, &sending, &reply);
    SendingOutcome outcome = notice_outcome(arena, &sending, succeeded(sent) ? reply.status : 0,
                                            http_header(reply.headers, "Retry-After"), sent.message);
    AUTO_TX Tx *tx = tx_begin(outbox->gateway->db, arena, webhook->org);
    sending_finish(tx, &sending, &outcome);
    if (outcome.error)
        log_warning("webhook %s of %s: %s", webhook->name, webhook->org, outcome.error);
    if (outcome.error && !outcome.retry_ms)
        record_loss(tx, &sending, "notice.abandoned");
    if (outcome.disable)
        record_loss(tx, &sending, "notice.webhook_disabled");
    TRY(tx_commit(tx));
    *more = outcome.rest_ms == 0;
    return ok();
}

typedef struct {
    Outbox *outbox;
    Arena *arena;
    Webhook webhook;
} Sender;

static void send_all(void *context) {
    const Sender *sender = context;
    AUTO_ARENA Arena *arena = sender->arena;
    for (bool more = true; more && !loop_stopping(sender->outbox->gateway->loop);)
        log_failure(deliver_next(sender->outbox, &sender->webhook, &more), "delivering a notice");
    sender->outbox->senders--;
}

static void start_senders(Outbox *outbox) {
    AUTO_ARENA Arena *arena = arena_new();
    Webhooks due = {0};
    if (log_failure(webhooks_due(outbox->gateway->db, arena, SENDERS_MAX - (int64_t)outbox->senders, &due),
                    "reading the outbox"))
        return;
    for (size_t i = 0; i < due.count; i++) {
        Arena *own = arena_new();
        Sender *sender = NEW(own, Sender);
        *sender =
            (Sender){outbox, own, {text_copy(own, due.items[i].org), text_copy(own, due.items[i].name)}};
        outbox->senders++;
        task_spawn(outbox->gateway->loop, send_all, sender);
    }
}

static void watch_outbox(void *context) {
    Outbox *outbox = context;
    AUTO_HINT HintWatch *watch = hint_watch(outbox->gateway->db, NOTICES_TOPIC);
    while (task_sleep(outbox->gateway->loop, CALM_MS)) {
        start_senders(outbox);
        hint_wait(watch, POLL_MS);
    }
    http_cancel(&outbox->cancel);
}

static Result start(Gateway *gateway, void *state) {
    Outbox *outbox = state;
    outbox->gateway = gateway;
    if (outbox->public_url) {
        Url url;
        TRY(in_context(url_parse(gateway->arena, outbox->public_url, &url), "--public-url"));
        gateway->public_url = text_format(gateway->arena, "%s%.*s", url.origin,
                                          (int)strlen(url.path) - text_ends_with(url.path, "/"), url.path);
    }
    task_spawn(gateway->loop, watch_outbox, outbox);
    return ok();
}

const Service notices_service = {"notices", sizeof(Outbox), flags, start};
