/* Lets many tasks share one transaction, and so one commit. Each does its own work, on its own stack:
 *
 *   BatchMember member = {batcher, arena, org, &item};
 *   while (batch_take_turn(&member)) {
 *       tx_queue(member.batch->tx, ...);
 *       batch_end_turn(&member);
 *   }
 *   return member.result;
 *
 * - A batch is one org's. An org has one in flight, and what arrives meanwhile forms the next, so a lone
 *   task never waits. An org with a crowd waiting gives way, briefly, to orgs that have none.
 * - Members take their turns one at a time, in order of arrival. A turn may flush.
 * - When a batch fails or meets a held lock, each member gets another turn, in a transaction of its own. So
 *   a turn must change nothing but the transaction and its own outputs. commit_unknown is never retried.
 * - Once a batch commits, tx_arena() lasts as long as every member's arena. Otherwise it is gone.
 *
 * batch_take_turn() and batch_end_turn() yield. */
#pragma once

#include "lib/store/db.h"

typedef struct Batcher Batcher;

typedef struct {
    Tx *tx;
    LIST(const void *) items; /* each member's, so that the first can read for all */
    void *shared;             /* for the members' use; NULL at first */
} TxBatch;

typedef struct BatchMember {
    Batcher *batcher;
    Arena *arena;
    const char *org;
    const void *item;

    TxBatch *batch; /* during a turn */
    bool first, last;
    Result result; /* after the last turn: the commit's */

    /* The batcher's own. */
    enum { MEMBER_NEW, MEMBER_WAITING, MEMBER_LEADING, MEMBER_IN_TURN, MEMBER_ALONE, MEMBER_DONE } phase;
    struct BatchMember *next;
    Signal changed;
    int64_t give_up_at;
} BatchMember;

Batcher *batcher_new(Db *db, size_t batch_max);
void batcher_free(Batcher *batcher);

/* False once the member's work has committed, or has failed for good. */
bool batch_take_turn(BatchMember *member);
/* Must follow every turn. Returns when the batch is over. */
void batch_end_turn(BatchMember *member);
