/* An op made ready for a decision: its references resolved, its tool's input checked, and the facts that
 * rules test gathered. Real decisions and dry runs both come through here, so they cannot differ. */
#pragma once

#include "gateway/auth/publications.h"
#include "lib/store/artifacts.h"
#include "lib/store/runs.h"
#include "policy/decision.h"
#include "proxy/call.h"

typedef struct {
    const Op *op;
    const Publication *publication;
    Result flaw; /* ok, or why no rule could let it run: a missing artifact, input that its tool refuses */
    Artifact reference;
    Bytes referenced_request;
    Facts facts; /* those that do not depend on the run's state; facts.h adds the rest */
    bool external;
    const Call *call; /* of a tool_call or http_request without a flaw */
    Gateway *gateway;
} Subject;

/* Outside any transaction, in the arena that holds the op. `run_id` may be NULL. Fails only if the database
 * does or memory is short; see `flaw`. */
MUST_USE Result subject_prepare(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                                const Publication *publication, const Op *op, Subject *subject);
/* Before a decision: lets rules see into an HTTP request's text body, if it is JSON that the op's claim has
 * room for. Fails only with rate_limited or overloaded. */
MUST_USE Result subject_parse_body(Subject *subject, Arena *arena, MemoryClaim *claim);
/* The manifest's ceiling, then the flaw, then the rules. Caps are left to the caller. */
Decision subject_decide(Arena *arena, const Subject *subject, const Policy *policy, const Facts *facts);
