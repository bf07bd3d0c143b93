-- An attempt begins before a worker is found. While waiting_attempt equals attempt, no worker has taken it. It names
-- the attempt so that it lapses by itself when another begins, whichever release's gateway begins that.
ALTER TABLE ops
    ADD waiting_attempt bigint NOT NULL DEFAULT 0,
    ADD offered boolean NOT NULL DEFAULT false; -- while it waits: a worker has the grant, and may have accepted it
GRANT UPDATE (waiting_attempt, offered) ON ops TO capgate_gateway;

-- So that a run's first browser session opens where there is most room.
CREATE FUNCTION browser_sessions_by_worker() RETURNS TABLE (worker text, sessions bigint) LANGUAGE sql AS $$
    SELECT worker, count(*) FROM browser_sessions GROUP BY worker
$$;
CALL cross_org_function('browser_sessions_by_worker()');
