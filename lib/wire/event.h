/* One entry of the ledger. It carries ids, hashes and decisions: never a secret, a token, personal data or
 * output. Whatever is left zero is left out. */
#pragma once

#include "lib/wire/hash.h"

typedef struct {
    const char *name; /* a person, a runner's id, a worker's name */
    const char *role; /* at the time: "admin", "expert", "runner", "worker", "system" */
} Actor;

typedef struct {
    int64_t value;
    bool present;
} OptionalInt;
#define SOME(number) ((OptionalInt){number, true})

typedef struct {
    const char *type; /* "capability.granted" */
    int64_t time;     /* now, if 0 */
    const char *run_id;
    const char *op_id;
    const char *correlation_id;
    Hash runner_hash;
    Hash policy_hash;
    Hash manifest_hash;
    Hash request_hash; /* salted, as is the result's */
    Hash result_hash;
    Actor actor;
    const char *on_behalf_of;
    bool on_behalf_of_verified; /* a certificate names them; otherwise it is only a runner's word */
    const char *op;
    const char *tool;
    const char *rule_id;
    const char *decision;
    Reason reason; /* REASON_OK is left out too */
    OptionalInt duration_ms;
    OptionalInt exit_code;
    const Json *artifacts; /* an array of references */
    const Json *evidence;
    const Json
        *details; /* an object with what is particular to this type; its members join the event's own */
} Event;

/* The name of its reason, or NULL. */
const char *event_reason(const Event *event);
/* The bytes that are stored and hashed: canonical JSON with everything but the position, which comes later.
 */
Bytes event_encode(Arena *arena, const char *org, const Event *event);
/* Those bytes with the position put in, as readers see the event. */
void event_write(Buffer *out, int64_t position, Bytes encoded);
