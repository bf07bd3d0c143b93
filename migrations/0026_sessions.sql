-- A session has a kind, and its id names it among its run's sessions of that kind. The table keeps its name,
-- because gateways of 1.0.0 use it until they are restarted.
ALTER TABLE browser_sessions ADD kind text NOT NULL DEFAULT 'browser',
    DROP CONSTRAINT browser_sessions_pkey, ADD PRIMARY KEY (org, run_id, kind, id, start_id, instance);
