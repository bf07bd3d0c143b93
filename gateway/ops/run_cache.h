/* The rows of runs and of running ops as this gateway last wrote them, for optimistic edits (batch.h).
 *
 * - It is never believed. An edit that starts from it commits only if run_presume() finds those very rows.
 * - A row that is taken is not given out again until it has been written anew, so an edit misses at most
 * once.
 *
 * Nothing here yields. */
#pragma once

#include "gateway/ops/edit.h"

typedef struct RunCache RunCache;

RunCache *run_cache_new(void);
void run_cache_free(RunCache *cache);

/* A run's manifest never changes, so this alone needs no check. The hash is absent if the run is not here. */
Hash run_cache_manifest(const RunCache *cache, const char *org, const char *run_id);
/* `op` may be NULL. A run with no `written_by` is kept only for its manifest. */
void run_cache_put(RunCache *cache, const Run *run, const OpRecord *op);
/* Copies an active run into `arena`, with the database's clock reckoned forward, and its op if that is
 * expected to be running. False if either is not here. */
bool run_cache_take(RunCache *cache, Arena *arena, const EditTarget *target, RunPresumption *presumed);
