-- The person who has asked for a session to be closed. Its worker is told with each heartbeat until the row goes.
ALTER TABLE browser_sessions ADD closed_by text;
GRANT UPDATE (closed_by) ON browser_sessions TO capgate_gateway;

-- A session of processes is confirmed by its first report, until its worker says that it has gone or a step finds
-- no worker. One that is not confirmed once its opening step has ended is lost, as are those of a lost worker.
ALTER TABLE browser_sessions ADD confirmed boolean NOT NULL DEFAULT false;
GRANT UPDATE (confirmed) ON browser_sessions TO capgate_gateway;
SET LOCAL ROLE capgate_definer;
DROP FUNCTION browser_sessions_lost(bigint);
SET LOCAL ROLE capgate_owner;
CREATE FUNCTION browser_sessions_lost(silence_ms bigint) RETURNS SETOF browser_sessions LANGUAGE sql AS $$
    SELECT session.* FROM browser_sessions session LEFT JOIN workers ON name = worker,
        LATERAL (SELECT convert_from(announced, 'UTF8')::json AS status) said
    WHERE name IS NULL OR greatest(announced_at, opened_at) < now_ms() - silence_ms
       OR (announced_at > opened_at
           AND (status #>> '{supervisor,startId}', status ->> 'instance') IS DISTINCT FROM (start_id, instance))
       OR (kind = 'process' AND NOT confirmed AND (SELECT ended_at IS NOT NULL FROM ops
           WHERE (ops.org, ops.run_id, ops.id) = (session.org, session.run_id, session.op_id)))
    LIMIT 1000
$$;
CALL cross_org_function('browser_sessions_lost(bigint)');

-- Until when a gateway has promised to wait for a call from a sandbox that has not started. Nobody else starts one.
ALTER TABLE ops ADD awaited_until bigint;
GRANT UPDATE (awaited_until) ON ops TO capgate_gateway;
