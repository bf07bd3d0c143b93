-- The worker that has a run's browser sessions, so that any gateway sends each step there.
CREATE TABLE browser_homes (
    org text NOT NULL,
    run_id text NOT NULL,
    worker text NOT NULL,
    PRIMARY KEY (org, run_id),
    FOREIGN KEY (org, run_id) REFERENCES runs ON DELETE CASCADE
);
CALL tenant_table('browser_homes', 'SELECT, INSERT, UPDATE (worker)');

-- The sessions that may be open, so that one which is lost with its worker still gets its closing event.
CREATE TABLE browser_sessions (
    org text NOT NULL,
    run_id text NOT NULL,
    id text NOT NULL,
    start_id text NOT NULL, -- of the supervisor
    instance text NOT NULL, -- of the worker
    worker text NOT NULL,
    op_id text NOT NULL, -- the step that was to open it
    opened_at bigint NOT NULL DEFAULT now_ms(),
    PRIMARY KEY (org, run_id, id, start_id, instance),
    FOREIGN KEY (org, run_id) REFERENCES runs ON DELETE CASCADE
);
CALL tenant_table('browser_sessions', 'SELECT, INSERT, DELETE');

-- Those whose worker has been removed, has been silent for too long (NULL for no limit), or has since announced
-- that it or its supervisor is another.
CREATE FUNCTION browser_sessions_lost(silence_ms bigint) RETURNS SETOF browser_sessions LANGUAGE sql AS $$
    SELECT session.* FROM browser_sessions session LEFT JOIN workers ON name = worker,
        LATERAL (SELECT convert_from(announced, 'UTF8')::json AS status) said
    WHERE name IS NULL OR greatest(announced_at, opened_at) < now_ms() - silence_ms
       OR (announced_at > opened_at
           AND (status #>> '{supervisor,startId}', status ->> 'instance') IS DISTINCT FROM (start_id, instance))
    LIMIT 1000
$$;
CALL cross_org_function('browser_sessions_lost(bigint)');
