#include "lib/store/notices.h"

#include "lib/store/columns.h"
#include "lib/store/hints.h"

const char *const webhook_kind_names[] = {"standard", "slack", NULL};

const Column webhook_columns[] = {
    {COLUMN(Webhook, org)},
    {COLUMN(Webhook, name)},
    {COLUMN(Webhook, kind), .names = webhook_kind_names},
    {COLUMN(Webhook, origin)},
    {COLUMN(Webhook, types)},
    {COLUMN(Webhook, allow_private_address)},
    {COLUMN(Webhook, failures)},
    {0},
};

#define INSERT_NOTICES \
    "INSERT INTO notices (webhook, id, type, summary, link, data) SELECT name, $1, $2::text, $3, $4, $5 " \
    "FROM webhooks " \
    "WHERE org = current_org() AND NOT disabled AND "
/* The lock keeps a webhook that is being removed from failing the transaction that posts. */
STATEMENT(insert_notices, INSERT_NOTICES
          "($2::text = ANY (types) OR split_part($2::text, '.', 1) || '.' = ANY (types)) FOR KEY SHARE");
STATEMENT(insert_notice, INSERT_NOTICES "name = $6 FOR KEY SHARE");
STATEMENT(
    put_webhook,
    "INSERT INTO webhooks (name, kind, origin, types, allow_private_address) VALUES ($1, $2, $3, $4, $5) "
    "ON CONFLICT (org, name) DO UPDATE SET kind = $2, origin = $3, types = $4, allow_private_address = $5, "
    "disabled = false, ready_at = 0, holder = NULL, failures = 0, last_error = NULL" WAS_CREATED);
STATEMENT(hasten_notices,
          "UPDATE notices SET due_at = created_at WHERE org = current_org() AND webhook = $1");
STATEMENT(delete_webhook, "DELETE FROM webhooks WHERE org = current_org() AND name = $1");
STATEMENT(list_webhooks, "SELECT org, name, kind, origin, types, allow_private_address, disabled, "
                         "created_at, delivered_at, last_error, "
                         "(SELECT count(*) FROM notices WHERE org = w.org AND webhook = w.name) "
                         "FROM webhooks w WHERE org = current_org() ORDER BY name");
ROW_STATEMENT(select_due_webhooks, webhook_columns, "SELECT org, name FROM webhooks_due($1)");

#define DUE_NOTICES "FROM notices WHERE org = current_org() AND webhook = $1 AND due_at <= (SELECT now_ms())"
ROW_STATEMENT(claim_webhook, webhook_columns,
              "UPDATE webhooks SET holder = $2, ready_at = now_ms() + $3 WHERE org = current_org() "
              "AND name = $1 AND NOT disabled AND ready_at <= now_ms() AND EXISTS (SELECT " DUE_NOTICES ") "
              "RETURNING {columns}");
STATEMENT(select_next_notice,
          "SELECT id, type, summary, link, data, created_at, attempts, now_ms() " DUE_NOTICES
          " ORDER BY due_at, id LIMIT 1");
STATEMENT(release_webhook,
          "UPDATE webhooks SET holder = NULL, ready_at = now_ms() + $3, disabled = $4, last_error = $5, "
          "failures = CASE WHEN $5::text IS NULL THEN 0 ELSE failures + 1 END, "
          "delivered_at = CASE WHEN $5::text IS NULL THEN now_ms() ELSE delivered_at END "
          "WHERE org = current_org() AND name = $1 AND holder = $2");
STATEMENT(delete_notice, "DELETE FROM notices WHERE org = current_org() AND webhook = $1 AND id = $2");
STATEMENT(postpone_notice, "UPDATE notices SET attempts = attempts + 1, due_at = now_ms() + $3 "
                           "WHERE org = current_org() AND webhook = $1 AND id = $2");

void notices_post(Tx *tx, const Notice *notice) {
    Arena *arena = tx_arena(tx);
    tx_queue(tx, &insert_notices,
             PARAMS(new_id(arena, "msg"), notice->type, notice->summary, notice->link,
                    json_compact(arena, notice->data)),
             NULL);
    tx_on_commit(tx, hint_send_here, NOTICES_TOPIC);
}

void notices_post_to(Tx *tx, const char *webhook, const Notice *notice, Rows *rows) {
    Arena *arena = tx_arena(tx);
    tx_queue(tx, &insert_notice,
             PARAMS(new_id(arena, "msg"), notice->type, notice->summary, notice->link,
                    json_compact(arena, notice->data), webhook),
             rows);
    tx_on_commit(tx, hint_send_here, NOTICES_TOPIC);
}

void webhook_put(Tx *tx, const Webhook *webhook, Rows *created) {
    tx_queue(tx, &put_webhook,
             PARAMS(webhook->name, webhook_kind_names[webhook->kind], webhook->origin, webhook->types,
                    webhook->allow_private_address),
             created);
    tx_queue(tx, &hasten_notices, PARAMS(webhook->name), NULL);
    tx_on_commit(tx, hint_send_here, NOTICES_TOPIC);
}

void webhook_delete(Tx *tx, const char *name, Rows *rows) {
    tx_queue(tx, &delete_webhook, PARAMS(name), rows);
}

const Shape webhook_row = DOCUMENT(
    "Webhook", HAS(TEXT, "org"), HAS(TEXT, "name"), HAS(TEXT, "kind"), HAS(TEXT, "origin"),
    HAS(TEXTS, "types"), HAS(BOOL, "allowPrivateAddress"), HAS(BOOL, "disabled"), HAS(TIME, "createdAt"),
    MAY_HAVE(TIME, "deliveredAt"), MAY_HAVE(TEXT, "lastError"), HAS(INT, "waiting"));

Result webhooks_list(Db *db, const char *org, Json *webhooks) {
    return db_list(db, org, &list_webhooks, NO_PARAMS, &webhook_row, webhooks);
}

Result webhooks_due(Db *db, Arena *arena, int64_t limit, Webhooks *webhooks) {
    return db_read(db, arena, NULL, &select_due_webhooks, PARAMS(limit), INTO_LIST(webhooks));
}

Result sending_claim(Db *db, Arena *arena, const char *org, const char *webhook, int64_t lease_ms,
                     Sending *sending) {
    *sending = (Sending){.holder = new_id(arena, "holder")};
    Rows claimed, next;
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_queue(tx, &claim_webhook, PARAMS(webhook, sending->holder, lease_ms), &claimed);
    tx_queue(tx, &select_next_notice, PARAMS(webhook), &next);
    TRY(tx_flush(tx));
    if (claimed.count == 0 || next.count == 0)
        return ok();
    TRY(tx_commit(tx));
    Notice *notice = &sending->notice;
    Bytes stored;
    rows_read(&claimed, INTO_RECORD(&sending->webhook));
    rows_read(&next, INTO(&sending->id, &notice->type, &notice->summary, &notice->link, &stored,
                          &sending->created_at, &sending->attempts, &sending->now));
    Json *data = NULL;
    TRY(json_parse(arena, stored, &data));
    notice->data = data;
    return ok();
}

void sending_finish(Tx *tx, const Sending *sending, const SendingOutcome *outcome) {
    const char *name = sending->webhook.name;
    tx_queue(tx, &release_webhook,
             PARAMS(name, sending->holder, outcome->rest_ms, outcome->disable, outcome->error), NULL);
    if (outcome->retry_ms)
        tx_queue(tx, &postpone_notice, PARAMS(name, sending->id, outcome->retry_ms), NULL);
    else
        tx_queue(tx, &delete_notice, PARAMS(name, sending->id), NULL);
}
