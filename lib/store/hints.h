/* "Look again" signals between gateways, coalesced into few NOTIFYs. A hint may be lost or spurious, so the
 * database stays the truth: watch, read, wait with a timeout, read again.
 *
 *   AUTO_HINT HintWatch *watch = hint_watch(db, topic);
 *   while (!finished(db, op) && monotonic_ms() < deadline && !loop_stopping(loop))
 *       hint_wait(watch, 1000);
 */
#pragma once

#include "lib/store/db.h"

typedef struct HintWatch HintWatch;

/* Wakes this pool's watchers now and other gateways' shortly. Never waits. A topic is one line of at most
 * 1,000 bytes, such as "run:ORG:ID". */
void hint_send(Db *db, const char *topic);
/* The same, if and when the transaction commits. */
void hint_on_commit(Tx *tx, const char *topic);
/* Only this pool's watchers. */
void hint_send_here(Db *db, const char *topic);

#define AUTO_HINT __attribute__((cleanup(hint_cleanup)))
HintWatch *hint_watch(Db *db, const char *topic);
void hint_cleanup(HintWatch **watch);
/* True if a hint came since the watch was made or last returned true; false on timeout or when the loop
 * stops. */
bool hint_wait(HintWatch *watch, int64_t timeout_ms);
/* The same without waiting. */
bool hint_take(HintWatch *watch);
