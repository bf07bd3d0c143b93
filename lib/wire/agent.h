/* An agent that itself runs in a session: see docs/agent.md. */
#pragma once

#include "lib/wire/frame.h"

#define AGENT_SESSION_ID "agent"
/* Its HOME, which no other op can see. */
#define AGENT_HOME "state/.agent"

/* The most bytes in one frame of input, output or a reply's data. */
#define AGENT_DATA_MAX ((size_t)(64 * KIB))

/* Frames between an agent's runner and its sandbox. Those of the terminal also pass, unchanged, on the socket
 * of a FRAME_TERMINAL. Numbers are decimal text. A call's id is a short text that the worker chose. */
typedef enum {
    /* The terminal, to the sandbox. */
    AGENT_INPUT = 200, /* [bytes] */
    AGENT_INPUT_END,
    AGENT_RESIZE, /* [rows, columns] */
    AGENT_SIGNAL, /* [its number] */

    /* The terminal, from the sandbox. */
    AGENT_OUTPUT, /* [bytes] */
    AGENT_ERRORS, /* [bytes], only without a terminal */
    AGENT_EXITED, /* a hint, after all output; the exit code that counts is a `wait` step's */

    /* A request to $CAPGATE_URL/mcp, from the sandbox. */
    AGENT_CALL,      /* [id, LinkCall, the body] */
    AGENT_CALL_GONE, /* [id]: its client hung up before AGENT_REPLY_END */

    /* Its answer, to the sandbox. Frames for a call that has gone are dropped. */
    AGENT_REPLY_HEAD, /* [id, LinkReply] */
    AGENT_REPLY_DATA, /* [id, bytes] */
    AGENT_REPLY_END,  /* [id] */
} AgentMessage;

/* Frames keep their order within a lane, and a lane that is not read holds up no other. */
typedef enum { AGENT_LANE_TERMINAL, AGENT_LANE_CALLS, AGENT_LANES } AgentLane;
