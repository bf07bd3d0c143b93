/* An op made ready for a decision: all about it that does not depend on its run's state. Real decisions and
 * dry runs both come through here, so they cannot differ. facts.h makes of it what the policy sees. */
#pragma once

#include "gateway/ops/driver.h"
#include "lib/store/runs.h"
#include "lib/wire/url.h"
#include "policy/decision.h"
#include "proxy/call.h"

typedef struct Subject {
    Gateway *gateway;
    const Op *op;
    const Driver *driver;
    const Publication *publication;
    Result flaw;   /* ok, or why no rule could let it run: a missing artifact, input that its tool refuses */
    bool external; /* it could change something outside, so it is never repeated */
    Artifact reference;
    Bytes referenced_request;
    const Call *call;      /* what the gateway would send for it; NULL if nothing, or if it has a flaw */
    const Json *text_body; /* see subject_parse_body() */
    /* The writing request at which its last attempt stopped, if there is a method. That is decided like an op
     * of its own, and the next attempt's grant releases the request with this hash and no other. */
    struct {
        const char *method;
        Url url;
        Hash hash;
    } held;
} Subject;

/* Outside any transaction, in the arena that holds the op. `run_id` may be NULL. Fails only if the database
 * does or memory is short; see `flaw`. */
MUST_USE Result subject_prepare(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                                const Publication *publication, const Op *op, Subject *subject);
/* Before a decision: lets rules see into an HTTP request's text body, if it is JSON that the op's claim has
 * room for. Fails only with rate_limited or overloaded. */
MUST_USE Result subject_parse_body(Subject *subject, Arena *arena, MemoryClaim *claim);
/* From a HeldRequest's description, which the sandbox wrote. */
MUST_USE Result subject_hold(Subject *subject, Arena *arena, Bytes description);
/* The same for the request that this recorded op held last, if any. It yields. */
MUST_USE Result subject_load_held(Subject *subject, Arena *arena, const AttemptKey *key);
/* The manifest's ceiling, then the flaw, then the rules. Caps are left to the caller. */
Decision subject_decide(Arena *arena, const Subject *subject, const Policy *policy, const Facts *facts);
