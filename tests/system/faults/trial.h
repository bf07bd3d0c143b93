/* One fault run: the faults that it deals, and the guarantees that it checks afterwards. */
#pragma once

#include "tests/support/footprint.h"
#include "tests/system/faults/bank.h"
#include "tests/system/faults/callers.h"
#include "tests/system/faults/load.h"

typedef struct {
    Cluster *cluster;
    Bank *bank;
    Load *load;
    Callers *callers;
    Random random;
    Texts checkpoints;    /* files, each taken just before a database died */
    Footprint idle[PAIR]; /* of each supervisor, before any op */
} Trial;

/* Breaks something, leaves it so for `outage_ms`, and mends it. `which` picks one of a pair. */
typedef struct {
    const char *name;
    void (*strike)(Trial *trial, size_t which, int64_t outage_ms);
    bool slow; /* it waits out several timeouts, so only a long run has it */
} Fault;
extern const Fault faults[];
extern const size_t fault_count;

/* Adds a line for each breach. The load has stopped and every fault is mended. */
typedef void Check(Trial *trial, Texts *breaches);
Check check_results, check_payments, check_failures, check_approvals, check_artifacts, check_ledger,
    check_secrets, check_sessions, check_leftovers;
Footprint supervisor_footprint(const WorkerHost *host);
