-- The Merkle tree over each org's events, its checkpoints, and the index of audit keys. All are insert-only.

-- Level 0 holds the leaf hashes, and level n the roots of subtrees of 256^n leaves. A row is a run of hashes
-- from `first` on, and stays within one tile of 256. Two gateways that extend the same tree collide on the key.
CREATE TABLE ledger_hashes (
    org text NOT NULL,
    level integer NOT NULL CHECK (level >= 0),
    first bigint NOT NULL CHECK (first >= 0),
    hashes bytea NOT NULL CHECK (length(hashes) % 32 = 0 AND first % 256 + length(hashes) / 32 <= 256),
    PRIMARY KEY (org, level, first)
);
ALTER TABLE ledger_hashes ALTER hashes SET STORAGE EXTERNAL;
CALL tenant_table('ledger_hashes', 'SELECT, INSERT');

CREATE TABLE checkpoints (
    org text NOT NULL,
    size bigint NOT NULL CHECK (size > 0),
    note text NOT NULL,
    signed_at bigint NOT NULL DEFAULT now_ms(),
    PRIMARY KEY (org, size)
);
CALL tenant_table('checkpoints', 'SELECT, INSERT');

-- A value is indexed by its hash, so it may be of any length.
CREATE TABLE audit_keys (
    org text NOT NULL,
    value_hash bytea NOT NULL CHECK (length(value_hash) = 32),
    run_id text NOT NULL,
    op_id text NOT NULL,
    name text NOT NULL,
    position bigint NOT NULL, -- of the first event that carried it
    PRIMARY KEY (org, value_hash, run_id, op_id, name)
);
CALL tenant_table('audit_keys', 'SELECT, INSERT');
REVOKE UPDATE, DELETE ON ledger_hashes, checkpoints, audit_keys FROM capgate_definer;

CREATE FUNCTION orgs_awaiting_checkpoint() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT org FROM ledger_heads head
    WHERE position > coalesce((SELECT max(size) FROM checkpoints WHERE org = head.org), 0);
END $$;
CALL cross_org_function('orgs_awaiting_checkpoint()');

-- The checkpoint that an org's webhooks were last told of.
CREATE TABLE announced_checkpoints (
    org text PRIMARY KEY REFERENCES orgs,
    size bigint NOT NULL,
    announced_at bigint NOT NULL DEFAULT now_ms()
);
CALL tenant_table('announced_checkpoints', 'SELECT, INSERT, UPDATE (size, announced_at)');

CREATE FUNCTION orgs_with_checkpoint_to_announce(interval_ms bigint) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT org FROM (SELECT DISTINCT org FROM webhooks) listening LEFT JOIN announced_checkpoints told USING (org)
    WHERE coalesce(told.announced_at, 0) <= now_ms() - interval_ms
      AND coalesce(told.size, 0) <> (SELECT max(size) FROM checkpoints WHERE org = listening.org)
$$;
CALL cross_org_function('orgs_with_checkpoint_to_announce(bigint)');

-- Retention, legal holds and erasure. They touch what is kept beside the ledger, and never an event.

-- How long after a run's end its requests and results, and its files, are kept. NULL is for ever.
CREATE TABLE retention (
    org text PRIMARY KEY REFERENCES orgs,
    contents_ms bigint CHECK (contents_ms > 0),
    files_ms bigint CHECK (files_ms > 0)
);
CALL tenant_table('retention', 'SELECT, INSERT, UPDATE (contents_ms, files_ms)');

CREATE TABLE legal_holds (
    org text NOT NULL REFERENCES orgs,
    id text NOT NULL,
    run_id text, -- NULL holds the whole org
    comment text NOT NULL,
    placed_by text NOT NULL,
    placed_at bigint NOT NULL DEFAULT now_ms(),
    PRIMARY KEY (org, id),
    FOREIGN KEY (org, run_id) REFERENCES runs
);
CREATE INDEX legal_holds_by_run ON legal_holds (org, run_id);
CALL tenant_table('legal_holds', 'SELECT, INSERT, DELETE');

ALTER TABLE runs ADD contents_erased boolean NOT NULL DEFAULT false,
                 ADD files_erased boolean NOT NULL DEFAULT false,
                 ADD workspace_whole boolean NOT NULL DEFAULT true; -- so another run may start from it
CREATE INDEX runs_with_contents ON runs (org, ended_at) WHERE ended_at IS NOT NULL AND NOT contents_erased;
CREATE INDEX runs_with_files ON runs (org, ended_at) WHERE ended_at IS NOT NULL AND NOT files_erased;

-- Placing a hold and erasing both take this, so nothing is erased once a hold has been acknowledged.
CREATE FUNCTION lock_holds() RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock(hashtextextended('holds ' || current_org(), 0));

-- Why a run of the current org must be kept whole, or NULL.
CREATE FUNCTION erasure_bar(of_run text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE
        WHEN EXISTS (SELECT FROM legal_holds WHERE org = current_org() AND (run_id IS NULL OR run_id = of_run))
            THEN 'hold'
        WHEN EXISTS (SELECT FROM runs WHERE org = current_org() AND id = of_run AND ended_at IS NULL)
            THEN 'active'
        WHEN EXISTS (SELECT FROM dead_letters WHERE org = current_org() AND run_id = of_run AND state = 'open')
            THEN 'dead_letter'
        WHEN EXISTS (SELECT FROM ops WHERE org = current_org() AND run_id = of_run AND ended_at IS NULL)
            THEN 'active'
        WHEN EXISTS (SELECT FROM ops WHERE org = current_org() AND run_id = of_run
                                       AND reason = 'outcome_unknown' AND resolution IS NULL)
            THEN 'unresolved'
    END
$$;

-- Erases a run of the current org, or one op of it, unless something bars that. The gateway's role has no other
-- way to remove any of this.
CREATE FUNCTION erase(of_run text, of_op text, contents boolean, files boolean,
                      OUT bar text, OUT ops_erased bigint, OUT artifacts_erased bigint) LANGUAGE plpgsql AS $$
DECLARE
    freed bytea[];
BEGIN
    PERFORM lock_holds();
    PERFORM FROM runs WHERE org = current_org() AND id = of_run FOR NO KEY UPDATE;
    bar := erasure_bar(of_run);
    ops_erased := 0;
    artifacts_erased := 0;
    IF bar IS NOT NULL THEN
        RETURN;
    END IF;
    IF contents THEN
        UPDATE ops SET request = NULL, request_hash = NULL, salt = NULL, result = NULL, approval_comment = NULL,
                       resolution_comment = NULL
        WHERE org = current_org() AND run_id = of_run AND id = coalesce(of_op, id) AND salt IS NOT NULL;
        GET DIAGNOSTICS ops_erased = ROW_COUNT;
        DELETE FROM live_output WHERE org = current_org() AND run_id = of_run AND op_id = coalesce(of_op, op_id);
        UPDATE approval_votes SET comment = NULL
        WHERE org = current_org() AND approval_id IN (
            SELECT id FROM approvals WHERE org = current_org() AND run_id = of_run AND op_id = coalesce(of_op, op_id));
    END IF;
    IF files THEN
        WITH gone AS (
            DELETE FROM artifacts WHERE org = current_org() AND run_id = of_run AND (of_op IS NULL OR op_id = of_op)
            RETURNING path, content_hash
        ), unlisted AS (
            DELETE FROM workspace_files
            WHERE org = current_org() AND run_id = of_run AND (of_op IS NULL OR (path, content_hash) IN (TABLE gone))
            RETURNING content_hash
        ), broken AS (
            UPDATE runs SET workspace_whole = false
            WHERE org = current_org() AND id = of_run AND EXISTS (TABLE unlisted)
        )
        SELECT ARRAY(SELECT content_hash FROM gone UNION TABLE unlisted), (SELECT count(*) FROM gone)
        INTO freed, artifacts_erased;
        UPDATE blobs SET check_at = now_ms() + blob_grace_ms() WHERE org = current_org() AND hash = ANY (freed);
    END IF;
    IF of_op IS NULL THEN
        UPDATE runs SET contents_erased = contents_erased OR contents, files_erased = files_erased OR files
        WHERE org = current_org() AND id = of_run;
    END IF;
END $$;
CALL cross_org_function('erase(text, text, boolean, boolean)');

CREATE FUNCTION orgs_with_retention() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT org FROM retention WHERE contents_ms IS NOT NULL OR files_ms IS NOT NULL
$$;
CALL cross_org_function('orgs_with_retention()');

-- Collecting blobs. One is looked at an hour after it was stored or lost a reference, and goes if nothing refers to
-- it then. Whoever finds that the org has some content already, and means to refer to it, calls keep_blobs() first.

CREATE FUNCTION blob_grace_ms() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 3600000;

ALTER TABLE blobs ADD check_at bigint DEFAULT now_ms() + blob_grace_ms(); -- NULL while it is known to be in use
CREATE INDEX blobs_to_check ON blobs (check_at) WHERE check_at IS NOT NULL;
GRANT UPDATE (check_at) ON blobs TO capgate_gateway;

-- Leaves at least half the grace. It writes seldom, so content that every op produces is no hot row.
-- Without coalesce() the planner may walk blobs_to_check, which holds every blob of the last hour.
CREATE FUNCTION keep_blobs(hashes bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE blobs SET check_at = now_ms() + blob_grace_ms()
    WHERE org = current_org() AND hash = ANY (hashes) AND coalesce(check_at - now_ms() < blob_grace_ms() / 2, false);
END $$;

CREATE FUNCTION recheck_image_blob() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE blobs SET check_at = now_ms() + blob_grace_ms() WHERE org = OLD.org AND hash = OLD.digest;
    RETURN NULL;
END $$;
CREATE TRIGGER removed AFTER DELETE ON images FOR EACH ROW EXECUTE FUNCTION recheck_image_blob();

-- The foreign keys are the judge of what is in use, so a table that is added later is respected too. A blob's
-- chunks are left, as an idle upload, to the sweeper of those.
CREATE FUNCTION collect_blobs(at_most bigint, OUT checked bigint, OUT removed bigint) LANGUAGE plpgsql AS $$
DECLARE
    blob record;
BEGIN
    checked := 0;
    removed := 0;
    FOR blob IN SELECT org, hash, upload FROM blobs WHERE check_at <= (SELECT now_ms())
                ORDER BY check_at LIMIT at_most FOR UPDATE SKIP LOCKED LOOP
        checked := checked + 1;
        IF NOT EXISTS (SELECT FROM artifacts WHERE content_hash = blob.hash AND org = blob.org) THEN
            BEGIN
                DELETE FROM blobs WHERE org = blob.org AND hash = blob.hash;
                UPDATE blob_uploads SET active_at = 0 WHERE org = blob.org AND id = blob.upload;
                removed := removed + 1;
                CONTINUE;
            EXCEPTION WHEN foreign_key_violation THEN
                NULL;
            END;
        END IF;
        UPDATE blobs SET check_at = NULL WHERE org = blob.org AND hash = blob.hash;
    END LOOP;
END $$;
CALL cross_org_function('collect_blobs(bigint)');
