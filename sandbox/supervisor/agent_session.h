/* What a session has because it is an agent's. The supervisor only connects the shell to the worker, and
 * keeps the record of started programs (lib/wire/started.h); it reads no terminal frame, and parses no line.
 * Only agent_session_open() yields. */
#pragma once

#include "sandbox/supervisor/job.h"

typedef struct {
    int starts;       /* the record; -1 unless the session is an agent's */
    int64_t recorded; /* how much of it the gateway is known to have */
    bool lives;       /* when last looked for */
} AgentSession;

/* In the opening step, after FRAME_SESSION. */
MUST_USE Result agent_session_open(SandboxJob *job, AgentSession *agent);
/* When the session's lease has run out: whether it gets another. It does once more after the agent has ended,
 * so that there is time to ask how. */
bool agent_session_renews(AgentSession *agent, const Slot *slot);
/* Adds to a report's outputs the part of the record that the gateway may lack. */
MUST_USE Result agent_session_report(Arena *arena, const AgentSession *agent, Outputs *outputs);
