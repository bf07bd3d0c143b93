#include "lib/store/batcher.h"

#include "lib/base/clock.h"
#include "lib/store/pool.h"

#include <stdlib.h>

/* How long one held lock may hold up an org's other requests, or keep a connection from them. */
enum { LOCK_PATIENCE_MS = 250, RETRY_PAUSE_MS = 20 };
/* A queue is crowded for CROWDED_MS after CROWD members waited in it. While another org's quiet queue has
 * been used within COMPANY_MS, a crowded one takes small batches, and before each rests as long as the last
 * one took, up to GIVE_WAY_MS. */
enum { CROWD = 8, CROWDED_MS = 100, COMPANY_MS = 1000, SMALL_BATCH = 16, GIVE_WAY_MS = 10 };

/* It exists while its org has a batch in flight. */
typedef struct {
    BatchMember *first;
    BatchMember **end;
    size_t waiting;
    bool quiet;
    int64_t crowded_until;
    int64_t began_at, last_took_ms;
} OrgQueue;

struct Batcher {
    Db *db;
    size_t batch_max;
    Map *queues;
    Hash last_quiet; /* of the name of the org whose queue was quiet last */
    int64_t company_until;
};

typedef struct {
    TxBatch batch; /* first, so that its address is this one's */
    BatchMember *members;
    OrgQueue *queue; /* NULL for a member that tries again alone */
    size_t holders;  /* of the transaction's arena, which this is in */
} OpenBatch;

Batcher *batcher_new(Db *db, size_t batch_max) {
    Batcher *batcher = allocate(sizeof *batcher);
    *batcher = (Batcher){db, batch_max, map_new()};
    return batcher;
}

void batcher_free(Batcher *batcher) {
    if (!batcher)
        return;
    map_free(batcher->queues);
    free(batcher);
}

static void call(BatchMember *member, int phase) {
    member->phase = phase;
    signal_wake_one(&member->changed);
}

static void await_call(BatchMember *member) {
    while (member->phase == MEMBER_WAITING)
        signal_wait(db_loop(member->batcher->db), &member->changed, FOREVER);
}

/* Of the leader and those behind it, up to `most`. Returns the first that is left over. */
static BatchMember *open_batch(BatchMember *leader, OrgQueue *queue, size_t most) {
    Arena *arena = arena_new();
    OpenBatch *open = NEW(arena, OpenBatch);
    *open = (OpenBatch){{tx_begin(leader->batcher->db, arena, leader->org)}, leader, queue};
    tx_set_lock_timeout(open->batch.tx, LOCK_PATIENCE_MS);
    /* Left to choose, PostgreSQL plans a statement over arrays again for every batch. */
    tx_set(open->batch.tx, "plan_cache_mode", "force_generic_plan");
    BatchMember *member = leader;
    for (; member && open->holders < most; member = member->next) {
        PUSH(arena, &open->batch.items, member->item);
        member->batch = &open->batch;
        member->first = member == leader;
        member->last = ++open->holders == most || !member->next;
    }
    return member;
}

/* Says how many members the crowded org's batch may then have. */
static size_t give_way(Batcher *batcher, const char *org, const OrgQueue *queue) {
    if (monotonic_ms() >= batcher->company_until || hash_equal(hash_of(bytes_of(org)), batcher->last_quiet))
        return batcher->batch_max;
    task_sleep(db_loop(batcher->db), queue->last_took_ms < GIVE_WAY_MS ? queue->last_took_ms : GIVE_WAY_MS);
    return batcher->batch_max < SMALL_BATCH ? batcher->batch_max : SMALL_BATCH;
}

static void lead(BatchMember *leader, OrgQueue *queue) {
    Batcher *batcher = leader->batcher;
    if (queue->waiting >= CROWD)
        queue->crowded_until = monotonic_ms() + CROWDED_MS;
    queue->quiet = monotonic_ms() >= queue->crowded_until;
    size_t most = queue->quiet ? batcher->batch_max : give_way(batcher, leader->org, queue);
    queue->first = open_batch(leader, queue, most);
    queue->waiting -= leader->batch->items.count;
    if (!queue->first)
        queue->end = &queue->first;
    queue->began_at = monotonic_ms();
}

static void call_next_leader(Batcher *batcher, const char *org, OrgQueue *queue) {
    queue->last_took_ms = monotonic_ms() - queue->began_at;
    if (queue->quiet && !queue->first) {
        batcher->last_quiet = hash_of(bytes_of(org));
        batcher->company_until = monotonic_ms() + COMPANY_MS;
    }
    if (queue->first)
        call(queue->first, MEMBER_LEADING);
    else
        free(map_remove(batcher->queues, bytes_of(org)));
}

static void queue_up(BatchMember *member) {
    OrgQueue *queue = map_get(member->batcher->queues, bytes_of(member->org));
    member->phase = queue ? MEMBER_WAITING : MEMBER_LEADING;
    if (!queue) {
        queue = allocate(sizeof *queue);
        queue->end = &queue->first;
        map_put(member->batcher->queues, bytes_of(member->org), queue);
    }
    *queue->end = member;
    queue->end = &member->next;
    queue->waiting++;
    await_call(member);
    if (member->phase == MEMBER_LEADING)
        lead(member, queue);
}

bool batch_take_turn(BatchMember *member) {
    Db *db = member->batcher->db;
    if (member->phase == MEMBER_DONE)
        return false;
    if (member->phase == MEMBER_NEW) {
        queue_up(member);
        return true;
    }
    if (!member->give_up_at)
        member->give_up_at = monotonic_ms() + pool_options(db)->timeout_ms;
    else if (monotonic_ms() >= member->give_up_at || !task_sleep(db_loop(db), RETRY_PAUSE_MS))
        return false;
    member->next = NULL;
    open_batch(member, NULL, 1);
    return true;
}

static void let_go(void *object) {
    OpenBatch *open = object;
    if (--open->holders == 0)
        arena_free(tx_arena(open->batch.tx));
}

void batch_end_turn(BatchMember *member) {
    if (!member->last) {
        member->phase = MEMBER_WAITING;
        call(member->next, MEMBER_IN_TURN);
        await_call(member);
        return;
    }
    OpenBatch *open = (OpenBatch *)member->batch;
    size_t count = open->batch.items.count;
    Result result = tx_commit(open->batch.tx);
    bool settled = succeeded(result) || result.reason == REASON_COMMIT_UNKNOWN ||
                   (count == 1 && result.reason != REASON_OVERLOADED);
    BatchMember *each = open->members;
    for (size_t i = 0; i < count; i++, each = each->next) {
        if (succeeded(result))
            arena_defer(each->arena, let_go, open);
        each->batch = NULL;
        each->result = result;
        call(each, settled ? MEMBER_DONE : MEMBER_ALONE);
    }
    if (open->queue)
        call_next_leader(member->batcher, member->org, open->queue);
    if (failed(result))
        arena_free(tx_arena(open->batch.tx));
}
