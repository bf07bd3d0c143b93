-- Sessions of processes. An open one has a row in browser_sessions, as every kind has.

-- What the gateway remembers of a run's sessions: see gateway/ops/session_memory.h. It is part of the run's row,
-- which every decision has in hand, so a step costs no further read.
ALTER TABLE runs ADD sessions text;
GRANT UPDATE (sessions) ON runs TO capgate_gateway;

ALTER TABLE ops
    ADD session_id text,                         -- of a step
    ADD behind boolean NOT NULL DEFAULT false,   -- it waits for an earlier step, and has no decision yet
    ADD session_opened bigint NOT NULL DEFAULT 0, -- the number of the op that opened the session that it was decided for
    ADD session_network text NOT NULL DEFAULT 'off',
    ADD session_programs text[] NOT NULL DEFAULT '{}', -- the steps whose programs may have been running there
    ALTER decision DROP NOT NULL;
GRANT UPDATE (behind, session_opened, session_network, session_programs) ON ops TO capgate_gateway;
CREATE POLICY decided ON ops AS RESTRICTIVE USING (true)
    WITH CHECK (decision IS NOT NULL OR (session_id IS NOT NULL AND attempt = 0));

-- A session of processes takes the place of an earlier one with its id.
GRANT UPDATE (op_id, opened_at) ON browser_sessions TO capgate_gateway;
