/* The deployment's workers: the evidence key that an operator pinned for each, and what each last announced.
 * They belong to no org. Also which gateways are alive, for the workers to dial. */
#pragma once

#include "lib/store/db.h"
#include "lib/wire/keys.h"

/* A hint that a worker was enrolled, removed, drained or resumed. */
#define WORKERS_TOPIC "workers"

typedef struct {
    const char *name;
    PublicKey evidence_key;
    bool draining;   /* an operator wants it to get no new ops */
    Bytes announced; /* a WorkerStatus (lib/wire/dispatch.h); absent if it never has */
    int64_t announced_at;
    int64_t silent_ms;
} StoredWorker;
typedef LIST(StoredWorker) StoredWorkers;

/* Pins the key of the supervisor behind the worker whose certificate has this name, replacing any other. */
void workers_enrol(Tx *tx, const char *name, PublicKey evidence_key, Rows *created); /* see WAS_CREATED */
/* These three fail with not_found for a name that is not enrolled. */
MUST_USE Result workers_set_draining(Tx *tx, const char *name, bool draining);
MUST_USE Result workers_remove(Tx *tx, const char *name);
MUST_USE Result workers_announce(Db *db, const char *name, Bytes status);

MUST_USE Result workers_list(Db *db, Arena *arena, StoredWorkers *workers);

/* Says that this gateway is alive, and lists those that have said so within `silence_ms`. */
MUST_USE Result gateways_check_in(Db *db, Arena *arena, const char *id, int64_t silence_ms, Texts *alive);
MUST_USE Result gateways_check_out(Db *db, const char *id);
