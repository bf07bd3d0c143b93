/* A tool or HTTP call made from inside a running sandbox. It is an op of its own, with the sandbox's op as
 * its parent: it skips a paused run's queue, runs on this gateway, and is cancelled when its parent ends. */
#pragma once

#include "gateway/ops/permit.h"

typedef struct {
    Bytes op_json;      /* a tool_call or http_request */
    MemoryClaim *claim; /* as a Submission's */
    /* Optional: told when the op begins, and ceases, to wait for a person. */
    void (*waiting)(void *context, bool for_a_person);
    /* Optional: asked a few times a second; true cancels the op. */
    bool (*gone)(void *context);
    const struct ReplySink *sink; /* for the executor; it is not used after this call returns */
    void *context;
} InnerCall;

/* Waits for the op's final line, in which the members of `result` are not parsed further.
 * lease_lapsed unless the parent attempt is running. */
MUST_USE Result ops_call_from_sandbox(Gateway *gateway, Arena *arena, const AttemptKey *parent,
                                      const InnerCall *call, Json **line);
