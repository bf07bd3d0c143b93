/* Keeps every org's checkpoint close behind its events. Every gateway does; for each step one of them wins.
 */
#include "gateway/frame/metrics.h"
#include "gateway/ledger/notary.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/map.h"
#include "lib/store/notices.h"

#define TURN_MS 200

typedef struct {
    const char *key_source;
    Texts retired_keys;
    int64_t notice_interval_ms;
    Gateway *gateway;
    Notary *notary;
    Map *stalled; /* the orgs whose trouble has been logged */
} Ledger;

static const Flag flags[] = {
    {"ledger-key", FLAG_TEXT, offsetof(Ledger, key_source), "FILE",
     "The Ed25519 key that signs checkpoints; the same on every gateway.", .required = true},
    {"retired-ledger-key", FLAG_TEXTS, offsetof(Ledger, retired_keys), "FILE",
     "The public half of an earlier one, whose checkpoints may be continued."},
    {"checkpoint-notice-interval", FLAG_DURATION, offsetof(Ledger, notice_interval_ms), "TIME",
     "The least time between two checkpoints sent to an org's webhooks.", .fallback = "1m"},
    {0},
};

static void note_outcome(Ledger *ledger, const char *org, Result outcome) {
    if (succeeded(outcome))
        map_remove(ledger->stalled, bytes_of(org));
    else if (!map_put(ledger->stalled, bytes_of(org), ledger))
        log_error("checkpoints of org %s have stopped: %s", org, outcome.message);
}

/* Each org gets one step a turn, so a flood in one delays the others by little. */
static bool take_turn(Ledger *ledger) {
    static const Metric stalled = {
        "capgate_ledger_stalled_orgs", "Orgs whose checkpoints have stopped.", METRIC_GAUGE, {0}};
    static const Metric backlog = {
        "capgate_ledger_backlog_events", "Events that the last turn left unsigned.", METRIC_GAUGE, {0}};
    AUTO_ARENA Arena *arena = arena_new();
    Texts orgs;
    if (failed(ledger_orgs_behind(ledger->gateway->db, arena, &orgs)))
        return false; /* the sequencer logs a database that is away */
    for (MapCursor at = {0}; map_next(ledger->stalled, &at);)
        if (!texts_contain(orgs, text_from(arena, at.key)))
            map_remove(ledger->stalled, at.key);
    int64_t left = 0;
    for (size_t i = 0; i < orgs.count; i++) {
        int64_t behind = 0;
        Result outcome = notary_step(ledger->notary, orgs.items[i], &behind);
        note_outcome(ledger, orgs.items[i], outcome);
        left += succeeded(outcome) ? behind : 0;
    }
    metric_set(ledger->gateway->metrics, &stalled, NO_LABELS, (double)map_count(ledger->stalled));
    metric_set(ledger->gateway->metrics, &backlog, NO_LABELS, (double)left);
    return left > 0;
}

static void keep_signing(void *state) {
    Ledger *ledger = state;
    for (bool behind = false; task_sleep(ledger->gateway->loop, behind ? 0 : TURN_MS);)
        behind = take_turn(ledger);
}

static Result announce(const Ledger *ledger, const char *org) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(ledger->gateway->db, arena, org);
    Bytes note;
    TRY(ledger_claim_announcement(tx, ledger->notice_interval_ms, &note));
    if (!note.data)
        return ok();
    Checkpoint checkpoint;
    TRY(checkpoint_parse(arena, note, &checkpoint));
    Json *data = json_new_object(arena);
    json_set_text(data, "origin", checkpoint.origin);
    json_set_int(data, "size", checkpoint.size);
    json_set_bytes(data, "checkpoint", note);
    const char *summary =
        text_format(arena, "The ledger %s has %ld events, with the root %s.", checkpoint.origin,
                    checkpoint.size, base64_encode(arena, hash_bytes(&checkpoint.root)));
    notices_post(tx, &(Notice){"ledger.checkpoint", summary, NULL, data});
    return tx_commit(tx);
}

static void keep_announcing(void *state) {
    const Ledger *ledger = state;
    int64_t pause_ms = ledger->notice_interval_ms < 5 * SECOND_MS ? SECOND_MS / 2 : 5 * SECOND_MS;
    while (task_sleep(ledger->gateway->loop, pause_ms)) {
        AUTO_ARENA Arena *arena = arena_new();
        Texts orgs = {0};
        ignore(ledger_orgs_to_announce(ledger->gateway->db, arena, ledger->notice_interval_ms, &orgs));
        for (size_t i = 0; i < orgs.count; i++)
            log_failure(announce(ledger, orgs.items[i]), "announcing a checkpoint");
    }
}

static Result start(Gateway *gateway, void *state) {
    Ledger *ledger = state;
    SigningKey key;
    TRY(in_context(signing_key_load(gateway->arena, ledger->key_source, &key), "--ledger-key"));
    PublicKeys trusted = {0};
    PUSH(gateway->arena, &trusted, key.public_key);
    TRY(in_context(public_keys_load(gateway->arena, ledger->retired_keys, &trusted), "--retired-ledger-key"));
    ledger->gateway = gateway;
    ledger->notary = notary_new(gateway->arena, gateway->db, key, trusted);
    ledger->stalled = map_new_in(gateway->arena);
    task_spawn(gateway->loop, keep_signing, ledger);
    task_spawn(gateway->loop, keep_announcing, ledger);
    return ok();
}

const Service ledger_service = {"ledger", sizeof(Ledger), flags, start};

Notary *notary_of(const Gateway *gateway) {
    return ((Ledger *)gateway_state(gateway, &ledger_service))->notary;
}
