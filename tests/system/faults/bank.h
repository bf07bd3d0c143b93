/* The vendor of the fault run. It counts the payments that reach it, and looks in the database at that moment
 * for the decision behind each. Every reply echoes the credential. */
#pragma once

#include "lib/base/map.h"
#include "lib/store/db.h"
#include "tests/system/faults/cluster.h"

typedef struct {
    int arrivals;
    bool undecided; /* the database was up, and had no decision that allowed it */
} Payment;

typedef struct {
    Db *db;
    Map *payments; /* by "RUN/REFERENCE", or for a transfer by its reference */
    Random random;
    bool holding; /* payments wait for their replies */
    size_t held;
    size_t looked_up; /* payments that came while the database was up */
} Bank;

/* Also publishes the tools, the policy and the secret. */
Bank *bank_start(Cluster *cluster, uint64_t seed);
