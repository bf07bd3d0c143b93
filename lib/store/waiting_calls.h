/* A call from a sandbox that waits for a person is started only by the gateway that holds its caller's
 * request. That gateway keeps extending a time, so that any other can tell when nobody waits any more. */
#pragma once

#include "lib/store/db.h"

/* In the transaction that stores the call. */
void waiting_call_begin(Tx *tx, const char *run_id, const char *op_id, int64_t until);
/* To `lease_ms` from now, unless the op is being changed. It takes no run's lock, and yields. */
MUST_USE Result waiting_call_extend(Db *db, const char *org, const char *run_id, const char *op_id,
                                    int64_t lease_ms);
/* *until is 0 for a call that a gateway of 1.0.0 took. It yields. */
MUST_USE Result waiting_call_read(Tx *tx, const char *run_id, const char *op_id, int64_t *until);
