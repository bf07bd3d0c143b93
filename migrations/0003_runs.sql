-- Runs, their ops, workspaces and artifacts. Whoever changes any of these holds the run's row lock; only a
-- lease is renewed without it.

-- Every op writes `runs` and `ops`. PostgreSQL parses a table's CHECKs again for each statement, so theirs are domains
-- and restrictive policies, which it parses once.
CREATE DOMAIN short_id AS text CHECK (octet_length(VALUE) BETWEEN 1 AND 128);
CREATE DOMAIN tally AS bigint CHECK (VALUE >= 0);
CREATE DOMAIN sha256_hash AS bytea CHECK (length(VALUE) = 32);
CREATE DOMAIN run_state AS text CHECK (VALUE IN ('active', 'finished', 'cancelled', 'failed'));
CREATE DOMAIN op_decision AS text CHECK (VALUE IN ('deny', 'require_approval', 'allow'));
CREATE DOMAIN op_status AS text
    CHECK (VALUE IN ('ok', 'denied', 'failed', 'timeout', 'cancelled', 'awaiting_approval', 'queued', 'running'));
CREATE DOMAIN op_resolution AS text CHECK (VALUE IN ('happened', 'did_not_happen'));

-- Fails a transaction that went by a gateway's memory of a run, when that is out of date. The gateway then reads it.
CREATE FUNCTION outdated() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a run has changed since this gateway saw it; the gateway will read it again' USING ERRCODE = 'CG001';
END $$;

CREATE TABLE runs (
    org text NOT NULL,
    id short_id NOT NULL,
    specialist text NOT NULL,
    manifest_hash bytea NOT NULL,
    policy_hash bytea NOT NULL,
    sandbox_mode text NOT NULL,
    on_behalf_of text,
    correlation_id text,
    from_run text,
    claimed_at bigint NOT NULL,
    -- Copied from the manifest, so that a sweeper needs nothing but this row.
    max_runtime_ms bigint NOT NULL,
    manifest_expires_at bigint NOT NULL,
    grace_ms bigint NOT NULL,

    runner_id text, -- the last holder; NULL for a retried dead letter that nobody has resumed
    runner_hash bytea,
    detached boolean NOT NULL,
    seen_at bigint NOT NULL,
    state run_state NOT NULL DEFAULT 'active',
    reason text,
    ended_at bigint,
    check_at bigint, -- when a sweeper should look next; early does no harm
    labels text[] NOT NULL,
    cleared_rules text[] NOT NULL DEFAULT '{}',
    op_count bigint NOT NULL DEFAULT 0,
    open_ops tally NOT NULL DEFAULT 0,
    pending_approvals tally NOT NULL DEFAULT 0,
    paused_at bigint,
    paused_ms bigint NOT NULL DEFAULT 0, -- of the pauses that are over

    workspace_version bigint NOT NULL,
    workspace_hash sha256_hash NOT NULL,
    workspace_files tally NOT NULL,
    sensitive_files tally NOT NULL,
    workspace_sum bytea, -- NULL until the first file

    PRIMARY KEY (org, id),
    FOREIGN KEY (org, specialist, manifest_hash) REFERENCES manifests (org, specialist, hash),
    FOREIGN KEY (org, runner_id) REFERENCES runners,
    FOREIGN KEY (org, from_run) REFERENCES runs
) WITH (fillfactor = 70);
CREATE POLICY consistent ON runs AS RESTRICTIVE USING (true) WITH CHECK (
    CASE state WHEN 'active' THEN ended_at IS NULL AND check_at IS NOT NULL ELSE ended_at IS NOT NULL AND check_at IS NULL END
    AND (pending_approvals > 0) = (paused_at IS NOT NULL));
-- Out of line, so that the many updates which leave it alone do not copy it.
ALTER TABLE runs ALTER workspace_sum SET STORAGE EXTERNAL;
CREATE INDEX runs_by_time ON runs (org, claimed_at, id) WHERE claimed_at > 0;
CREATE INDEX runs_by_state ON runs (org, state, claimed_at, id) WHERE state <> 'finished';
CREATE INDEX runs_due ON runs (check_at) WHERE check_at IS NOT NULL;
CALL tenant_table('runs', 'SELECT, INSERT, UPDATE (runner_id, runner_hash, detached, seen_at, state, reason, '
    'ended_at, check_at, labels, cleared_rules, op_count, open_ops, pending_approvals, paused_at, paused_ms, '
    'workspace_version, workspace_hash, workspace_files, sensitive_files, workspace_sum)');

CREATE TABLE ops (
    org text NOT NULL,
    run_id text NOT NULL,
    id short_id NOT NULL,
    number bigint NOT NULL, -- order of arrival in the run, from 1
    op text,                -- NULL if the request could not be made out
    tool text,
    correlation_id text,
    parent_id text, -- the op from whose sandbox it was sent
    runner_id text,
    runner_hash bytea,
    live boolean NOT NULL,
    created_at bigint NOT NULL,

    -- The contents. Events hold SHA-256(salt || request) and SHA-256(salt || result), so erasing these four
    -- leaves nothing to guess from.
    request bytea,
    request_hash bytea,
    salt bytea,
    result bytea, -- the final result line

    -- The decision, and what it was made on.
    decision op_decision NOT NULL,
    rule_id text, -- NULL if the op never reached the policy
    run_labels text[] NOT NULL,
    cleared_rules text[] NOT NULL,
    reads_sensitive boolean NOT NULL,
    sensitive boolean NOT NULL, -- its artifacts and contents are
    external boolean NOT NULL,  -- it could touch the outside, so it is never dispatched twice
    workspace_version bigint NOT NULL,
    workspace_hash bytea NOT NULL,
    approval_id text,
    approved boolean NOT NULL,
    approval_comment text,
    waited boolean NOT NULL, -- for a person, or in the queue of a paused run

    status op_status NOT NULL,
    reason text,
    attempt bigint NOT NULL,
    attempt_token text, -- random, so that a gateway whose commit went unanswered can tell its own attempt
    lease_expires_at bigint,
    cancel_reason text, -- the running attempt is to stop
    started_at bigint,
    ended_at bigint,

    -- How an outcome_unknown really ended.
    resolution op_resolution,
    resolution_comment text,
    resolved_by text,
    resolved_at bigint,

    PRIMARY KEY (org, run_id, id),
    FOREIGN KEY (org, run_id) REFERENCES runs
) WITH (toast_tuple_target = 4080); -- a short result with its evidence is neither compressed nor stored apart
CREATE POLICY consistent ON ops AS RESTRICTIVE USING (true) WITH CHECK (CASE
    WHEN status = 'running' THEN ended_at IS NULL AND lease_expires_at IS NOT NULL AND (approved OR decision = 'allow')
    WHEN status IN ('awaiting_approval', 'queued') THEN ended_at IS NULL AND lease_expires_at IS NULL
    ELSE ended_at IS NOT NULL AND lease_expires_at IS NULL END);
-- Each of these is partial, so that a look-up by id can only ever be planned on the primary key.
CREATE INDEX ops_in_order ON ops (org, run_id, number) WHERE number > 0;
CREATE INDEX ops_open ON ops (org, run_id, status, approved, number) WHERE ended_at IS NULL;
CREATE INDEX ops_leased ON ops (lease_expires_at) WHERE lease_expires_at IS NOT NULL;
CREATE INDEX ops_unresolved ON ops (org, ended_at, run_id, id) WHERE reason = 'outcome_unknown' AND resolution IS NULL;
CALL tenant_table('ops', 'SELECT, INSERT, UPDATE (result, decision, rule_id, run_labels, cleared_rules, '
    'reads_sensitive, sensitive, external, workspace_version, workspace_hash, approval_id, approved, '
    'approval_comment, waited, status, reason, attempt, attempt_token, lease_expires_at, cancel_reason, started_at, '
    'ended_at, resolution, resolution_comment, resolved_by, resolved_at)');

-- What a program has printed so far, for whoever watches it. The result is the record; this goes with the run.
CREATE UNLOGGED TABLE live_output (
    org text NOT NULL,
    run_id text NOT NULL,
    op_id text NOT NULL,
    sequence bigint NOT NULL, -- from 1, over both streams
    stream text NOT NULL CHECK (stream IN ('stdout', 'stderr')),
    content bytea NOT NULL,
    PRIMARY KEY (org, run_id, op_id, sequence),
    FOREIGN KEY (org, run_id, op_id) REFERENCES ops
);
CALL tenant_table('live_output', 'SELECT, INSERT, DELETE');

-- A row is one file from one version of the workspace up to, but not including, another.
CREATE TABLE workspace_files (
    org text NOT NULL,
    run_id text NOT NULL,
    path text COLLATE "C" NOT NULL,
    from_version bigint NOT NULL CHECK (from_version > 0),
    to_version bigint CHECK (to_version > from_version),
    content_hash bytea NOT NULL,
    size bigint NOT NULL CHECK (size >= 0),
    mode integer NOT NULL,
    sensitive boolean NOT NULL,
    PRIMARY KEY (org, run_id, path, from_version),
    FOREIGN KEY (org, run_id) REFERENCES runs,
    FOREIGN KEY (org, content_hash) REFERENCES blobs
);
CREATE INDEX workspace_files_added ON workspace_files (org, run_id, from_version) WHERE size >= 0;
CREATE INDEX workspace_files_removed ON workspace_files (org, run_id, to_version) WHERE to_version IS NOT NULL;
CREATE INDEX workspace_files_by_content ON workspace_files (content_hash, org, run_id);
CALL tenant_table('workspace_files', 'SELECT, INSERT, UPDATE (to_version)');

CREATE TABLE artifacts (
    org text NOT NULL,
    id text NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    run_id text NOT NULL,
    op_id text, -- NULL for an upload
    kind text NOT NULL CHECK (kind IN ('input', 'output', 'stdout', 'stderr', 'log', 'screenshot', 'trace',
                                       'validation_report', 'denial_report')),
    label text,
    path text,
    content_hash bytea NOT NULL,
    size bigint NOT NULL CHECK (size >= 0),
    sensitive boolean NOT NULL,
    metadata bytea, -- a JSON object
    created_at bigint NOT NULL,
    PRIMARY KEY (org, id),
    FOREIGN KEY (org, run_id) REFERENCES runs,
    FOREIGN KEY (org, run_id, op_id) REFERENCES ops,
    FOREIGN KEY (org, content_hash) REFERENCES blobs
);
CREATE INDEX artifacts_in_order ON artifacts (org, number) WHERE number > 0;
CREATE INDEX artifacts_by_run ON artifacts (org, run_id, number) WHERE number > 0;
CREATE INDEX artifacts_by_content ON artifacts (content_hash, org, run_id);
CALL tenant_table('artifacts', 'SELECT, INSERT');

CREATE TABLE dead_letters (
    org text NOT NULL,
    run_id text NOT NULL,
    reason text NOT NULL,
    created_at bigint NOT NULL,
    state text NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'retried', 'dismissed')),
    retry_run_id text,
    settled_by text,
    settled_at bigint,
    PRIMARY KEY (org, run_id),
    FOREIGN KEY (org, run_id) REFERENCES runs,
    FOREIGN KEY (org, retry_run_id) REFERENCES runs,
    CHECK ((state = 'retried') = (retry_run_id IS NOT NULL))
);
CREATE INDEX dead_letters_by_time ON dead_letters (org, created_at, run_id);
CALL tenant_table('dead_letters', 'SELECT, INSERT, UPDATE (state, retry_run_id, settled_by, settled_at)');

-- How often rules with a cap have matched: in one run, and for one specialist in each second of the last minute.
CREATE TABLE rule_matches_by_run (
    org text NOT NULL,
    run_id text NOT NULL,
    rule_id text NOT NULL,
    count bigint NOT NULL,
    PRIMARY KEY (org, run_id, rule_id),
    FOREIGN KEY (org, run_id) REFERENCES runs
);
CALL tenant_table('rule_matches_by_run', 'SELECT, INSERT, UPDATE (count)');

CREATE TABLE rule_matches_by_second (
    org text NOT NULL,
    specialist text NOT NULL,
    rule_id text NOT NULL,
    slot bigint NOT NULL, -- the second, modulo 64, so old rows are overwritten and need no sweeping
    second bigint NOT NULL,
    count bigint NOT NULL,
    PRIMARY KEY (org, specialist, rule_id, slot),
    FOREIGN KEY (org, specialist) REFERENCES specialists
);
CALL tenant_table('rule_matches_by_second', 'SELECT, INSERT, UPDATE (second, count)');

-- Runs that are due for a look, or that have an op whose lease has lapsed.
CREATE FUNCTION runs_due(at bigint, at_most bigint) RETURNS TABLE (org text, id text) LANGUAGE sql AS $$
    (SELECT org, id FROM runs WHERE check_at <= at ORDER BY check_at LIMIT at_most)
    UNION
    (SELECT org, run_id FROM ops WHERE lease_expires_at <= at ORDER BY lease_expires_at LIMIT at_most)
$$;
CALL cross_org_function('runs_due(bigint, bigint)');
