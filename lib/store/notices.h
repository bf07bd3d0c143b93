/* The outbox. A notice is committed with the change that it announces, once for each of the org's webhooks
 * that wants its type; gateway/notices/ then delivers it, at least once. */
#pragma once

#include "lib/store/row_json.h"

/* A hint (hints.h) that there may be something to deliver. */
#define NOTICES_TOPIC "notices"

/* It leaves the deployment, so it holds ids, hashes and what an operator wrote: nothing from a request. */
typedef struct {
    const char *type;    /* "approval.requested", "ledger.checkpoint" */
    const char *summary; /* one line, for a chat */
    const char *link;    /* a path on the people listener; may be NULL */
    const Json *data;    /* an object */
} Notice;

void notices_post(Tx *tx, const Notice *notice);
/* The same, for the webhook of this name alone, whatever types it wants. */
void notices_post_to(Tx *tx, const char *webhook, const Notice *notice, Rows *rows);

typedef enum { WEBHOOK_STANDARD, WEBHOOK_SLACK } WebhookKind;
extern const char *const webhook_kind_names[];

typedef struct {
    const char *org;
    const char *name;
    WebhookKind kind;
    const char *origin;
    Texts types;
    bool allow_private_address;
    int64_t failures;
} Webhook;
typedef LIST(Webhook) Webhooks;

/* Replaces one of the same name, which keeps its undelivered notices and is tried again at once. */
void webhook_put(Tx *tx, const Webhook *webhook, Rows *created); /* see WAS_CREATED */
void webhook_delete(Tx *tx, const char *name, Rows *rows);
MUST_USE Result webhooks_list(Db *db, const char *org, Json *webhooks);
extern const Shape webhook_row;
/* In every org, those with a notice to send now. Only `org` and `name` are filled in. */
MUST_USE Result webhooks_due(Db *db, Arena *arena, int64_t limit, Webhooks *webhooks);

typedef struct {
    Webhook webhook;
    const char *holder;
    const char *id; /* NULL if there is nothing to send, or another gateway is at it */
    Notice notice;
    int64_t created_at;
    int64_t attempts; /* before this one */
    int64_t now;
} Sending;

/* Takes the webhook for `lease_ms`, with its next notice. */
MUST_USE Result sending_claim(Db *db, Arena *arena, const char *org, const char *webhook, int64_t lease_ms,
                              Sending *sending);

typedef struct {
    const char *error; /* NULL if it was delivered */
    int64_t retry_ms;  /* when to send this notice again; 0 drops it */
    int64_t rest_ms;   /* how long to leave the webhook alone */
    bool disable;
} SendingOutcome;

void sending_finish(Tx *tx, const Sending *sending, const SendingOutcome *outcome);
