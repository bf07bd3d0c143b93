/* The worker's end of each agent's attachment (lib/wire/agent_stream.h). It joins the terminal's socket, and
 * the requests to the link's /mcp, to the gateway at which the agent's runner listens.
 *
 * - What comes down a line is taken at once, so no agent holds a line up.
 * - An attachment outlasts its session until the runner has everything, or has stopped listening.
 *
 * Only agent_serve_call() yields. */
#pragma once

#include "sandbox/worker/worker.h"

typedef struct WorkerAgent WorkerAgent;

/* `terminal` is a FRAME_TERMINAL's, and stays the caller's. */
MUST_USE Result agent_begin(Worker *worker, const Grant *opening, int terminal);
/* NULL if that grant started no agent. Good only until the task next yields. */
WorkerAgent *agent_find(const Worker *worker, const Grant *opening);
void agent_session_closed(WorkerAgent *agent); /* NULL is fine */

/* A PARCEL_ATTACHED or PARCEL_SEGMENT from that gateway. */
void agents_take_parcel(Worker *worker, const char *gateway_id, const Parcel *parcel);
/* Has the runner answer a LINK_MCP, on the ask's socket. */
MUST_USE Result agent_serve_call(WorkerAgent *agent, const Frame *ask, int socket);
