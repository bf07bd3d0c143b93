/* An agent that itself runs in a session: see docs/agent.md. */
#pragma once

#define AGENT_SESSION_ID "agent"
/* Its HOME, which no other op can see. */
#define AGENT_HOME "state/.agent"
