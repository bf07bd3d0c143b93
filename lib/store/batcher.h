/* Commits many requests' rows together. Each org has one batch in flight, and what arrives meanwhile forms
 * the next, so a lone request never waits. A batch that fails or meets a held lock is retried one item at a
 * time. An org with a crowd waiting gives way, briefly, to orgs that have none. */
#pragma once

#include "lib/store/db.h"

typedef struct Batcher Batcher;

/* Does the items' work in `tx`, in arrival order; the batcher commits. It may run more than once for an item,
 * so it must overwrite its outputs and change nothing else. Once it commits, tx_arena(tx) lives as long as
 * every submitter's arena. */
typedef Result BatchWork(Tx *tx, void *const *items, size_t count, void *context);

Batcher *batcher_new(Db *db, BatchWork *work, void *context, size_t batch_max);
void batcher_free(Batcher *batcher);

/* Returns once the item is committed, or with the failure that it met on its own. commit_unknown is not
 * retried. */
MUST_USE Result batcher_submit(Batcher *batcher, Arena *arena, const char *org, void *item);
