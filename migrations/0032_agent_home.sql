-- An agent's home is a part of the workspace with a sum of its own. workspace_sum, workspace_hash and sensitive_files
-- are those of the rest.
ALTER TABLE runs
    ADD home_sum bytea,   -- these three are NULL until the home's first entry
    ADD home_hash bytea,
    ADD whole_hash bytea, -- of both parts together
    ADD home_sensitive_files bigint NOT NULL DEFAULT 0;
ALTER TABLE runs ALTER home_sum SET STORAGE EXTERNAL;
GRANT UPDATE (home_sum, home_hash, whole_hash, home_sensitive_files) ON runs TO capgate_gateway;

-- What of the workspace the op's workspace_hash is of.
ALTER TABLE ops ADD workspace_view text NOT NULL DEFAULT 'shared';
GRANT UPDATE (workspace_view) ON ops TO capgate_gateway;

-- A home holds a conversation, so it goes with its run's contents. The rest of the workspace stays whole.
-- Returns the number of artifacts that went.
CREATE FUNCTION erase_home(of_run text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    line text;
    freed bytea[];
    erased bigint;
    entries bigint;
BEGIN
    PERFORM lock_holds();
    PERFORM FROM runs WHERE org = current_org() AND id = of_run AND contents_erased FOR NO KEY UPDATE;
    IF NOT FOUND OR erasure_bar(of_run) IS NOT NULL THEN
        RETURN 0;
    END IF;
    IF EXISTS (SELECT FROM runs WHERE org = current_org() AND id = of_run AND home_hash IS NOT NULL) THEN
        line := leave_line(of_run, true);
    END IF;
    WITH gone AS (
        DELETE FROM artifacts
        WHERE org = current_org() AND run_id = of_run AND starts_with(path, 'state/.agent/')
        RETURNING content_hash
    ), unlisted AS (
        DELETE FROM workspace_files
        WHERE org = current_org() AND run_id = line AND starts_with(path || '/', 'state/.agent/')
        RETURNING content_hash, to_version
    )
    SELECT ARRAY(SELECT content_hash FROM gone UNION SELECT content_hash FROM unlisted), (SELECT count(*) FROM gone),
           (SELECT count(*) FROM unlisted WHERE to_version IS NULL)
    INTO freed, erased, entries;
    UPDATE blobs SET check_at = now_ms() + blob_grace_ms() WHERE org = current_org() AND hash = ANY (freed);
    UPDATE runs SET home_sum = NULL, home_hash = NULL, whole_hash = NULL, home_sensitive_files = 0,
                    workspace_files = workspace_files - entries
    WHERE org = current_org() AND id = of_run AND home_hash IS NOT NULL;
    RETURN erased;
END $$;
CALL cross_org_function('erase_home(text)');
