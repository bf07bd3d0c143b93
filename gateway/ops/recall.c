#include "gateway/ops/recall.h"

#include "gateway/ops/lifetime.h"
#include "lib/base/clock.h"
#include "lib/base/map.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    RUNS_MAX = 4096,
    KEY_SIZE = 2 * (OP_ID_MAX + 1),
    CLOCK_KEPT_MS = 1000,
    SHARED_MS = 5000,
    MILLISECOND_NS = 1000000
};

typedef struct {
    Arena *arena;
    OpRecord op;
} KnownOp;

typedef struct {
    Arena *arena;
    Run run;
    bool borrowed;
    int64_t shared_until; /* someone else wrote it lately, and may again */
    Map *ops;             /* KnownOps, true as of the run's revision */
} KnownRun;

struct Recall {
    const Db *db;
    Map *runs; /* the least recently kept first */
    int64_t identity_version;
    int64_t clock_offset_ns; /* from the monotonic clock */
    int64_t clock_set_at;
};

typedef struct {
    char text[KEY_SIZE];
} RunKey;

/* No org's name holds a slash, and an id that is cut short here is longer than any run's. */
static RunKey run_key(const char *org, const char *run_id) {
    RunKey key;
    snprintf(key.text, sizeof key.text, "%s/%s", org, run_id);
    return key;
}

static KnownRun *find(const Recall *recall, const char *org, const char *run_id) {
    return map_get(recall->runs, bytes_of(run_key(org, run_id).text));
}

static void forget_op(KnownOp *known) {
    if (known)
        arena_free(known->arena);
}

static void forget_run(KnownRun *known) {
    if (!known)
        return;
    for (MapCursor at = {0}; map_next(known->ops, &at);)
        forget_op(at.value);
    map_free(known->ops);
    arena_free(known->arena);
    free(known);
}

Recall *recall_new(const Db *db) {
    Recall *recall = allocate(sizeof *recall);
    recall->db = db;
    recall->runs = map_new();
    return recall;
}

void recall_free(Recall *recall) {
    for (MapCursor at = {0}; map_next(recall->runs, &at);)
        forget_run(at.value);
    map_free(recall->runs);
    free(recall);
}

int64_t recall_now(const Recall *recall) {
    return (monotonic_ns() + recall->clock_offset_ns) / MILLISECOND_NS;
}

/* A reading is old by the time it arrives, so of the recent ones the furthest ahead is the best. */
void recall_set_clock(Recall *recall, int64_t now) {
    int64_t offset_ns = now * MILLISECOND_NS - monotonic_ns();
    if (offset_ns < recall->clock_offset_ns && monotonic_ms() - recall->clock_set_at < CLOCK_KEPT_MS)
        return;
    recall->clock_offset_ns = offset_ns;
    recall->clock_set_at = monotonic_ms();
}

void recall_learn(Recall *recall, const Run *run) {
    recall_set_clock(recall, run->read_at);
    recall->identity_version = run->identity_version;
}

bool recall_run(const Recall *recall, const char *org, const char *run_id, int64_t now) {
    const KnownRun *known = find(recall, org, run_id);
    /* A wait for a connection could use up the slack. */
    return known && !known->borrowed && now >= known->shared_until && db_usage(recall->db).waiting == 0 &&
           known->run.identity_version == recall->identity_version && now >= known->run.read_at &&
           now + RECALL_SLACK_MS < run_ends_at(&known->run);
}

const OpRecord *recall_op(const Recall *recall, const char *org, const char *run_id, const char *op_id) {
    const KnownOp *known = map_get(find(recall, org, run_id)->ops, bytes_of(op_id));
    return known ? &known->op : NULL;
}

Run recall_borrow(Recall *recall, Arena *arena, const char *org, const char *run_id, int64_t now) {
    KnownRun *known = find(recall, org, run_id);
    known->borrowed = true;
    Run run = run_copy(arena, &known->run);
    run.read_at = now;
    return run;
}

bool recall_keep_run(Recall *recall, const Run *run, const char *new_revision) {
    RunKey key = run_key(run->org, run->id);
    KnownRun *known = map_remove(recall->runs, bytes_of(key.text));
    bool worth_keeping = run->state == RUN_ACTIVE && !run->revoked;
    /* If someone else has written the run meanwhile, they may have changed its ops too. */
    bool shared = known && !text_equal(known->run.revision, run->revision);
    if (shared || !worth_keeping) {
        forget_run(known);
        known = NULL;
    }
    if (!worth_keeping)
        return false;
    MapCursor oldest = {0};
    if (map_count(recall->runs) >= RUNS_MAX && map_next(recall->runs, &oldest))
        forget_run(map_remove(recall->runs, oldest.key));
    if (!known) {
        known = allocate(sizeof *known);
        known->ops = map_new();
        known->shared_until = shared ? run->read_at + SHARED_MS : 0;
    }
    arena_free(known->arena);
    known->arena = arena_new();
    known->run = run_copy(known->arena, run);
    known->run.revision = text_copy(known->arena, new_revision);
    known->borrowed = false;
    map_put(recall->runs, bytes_of(key.text), known);
    return true;
}

void recall_keep_op(Recall *recall, const char *org, const OpRecord *op) {
    Map *ops = find(recall, org, op->run_id)->ops;
    forget_op(map_remove(ops, bytes_of(op->id)));
    if (op->status != STATUS_RUNNING)
        return;
    Arena *arena = arena_new();
    KnownOp *known = NEW(arena, KnownOp);
    *known = (KnownOp){arena, op_copy(arena, op)};
    map_put(ops, bytes_of(op->id), known);
}
