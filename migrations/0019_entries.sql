-- A row of workspace_files is a file, a symbolic link or a folder, with a modification time.
-- The default is WORKSPACE_UNDATED: an entry with that time is hashed as it was before times were kept.
ALTER TABLE workspace_files
    ADD kind text NOT NULL DEFAULT 'file',
    ADD modified_ns bigint NOT NULL DEFAULT 1577836800000000000,
    ADD target text,
    ADD link_op_id text, -- the op that wrote a link, which has no artifact to say so
    ALTER content_hash DROP NOT NULL,
    ADD CONSTRAINT workspace_files_kind CHECK (
        kind IN ('file', 'link', 'folder') AND (kind = 'file') = (content_hash IS NOT NULL)
        AND (kind = 'link') = (target IS NOT NULL));

-- Whether any version has had a link. Until then, an op's path is resolved without a look at the files.
ALTER TABLE runs ADD workspace_linked boolean NOT NULL DEFAULT false;
GRANT UPDATE (workspace_linked) ON runs TO capgate_gateway;

-- A run that starts from an ended one goes on with that run's rows and version numbers, and copies nothing. Such runs
-- form a line, each with its own range of versions, and workspace_files.run_id names the line.
ALTER TABLE runs
    ADD workspace_line text, -- NULL: its own id, which no other run shares
    ADD workspace_since bigint NOT NULL DEFAULT 0,
    ADD workspace_continued boolean NOT NULL DEFAULT false; -- later versions are another run's
GRANT UPDATE (workspace_line, workspace_since, workspace_continued) ON runs TO capgate_gateway;
CREATE INDEX runs_by_line ON runs (org, workspace_line) WHERE workspace_line IS NOT NULL;
ALTER TABLE workspace_files DROP CONSTRAINT workspace_files_org_run_id_fkey;

-- It owns erase(), and it alone sees the rows of every org.
SET LOCAL ROLE capgate_definer;

-- Gives a locked run a line of its own, with its files or empty, and returns its name. The old line keeps what its other
-- runs have, and no more.
CREATE FUNCTION leave_line(of_run text, with_files boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    run runs;
    own_line text;
BEGIN
    SELECT * INTO run FROM runs WHERE org = current_org() AND id = of_run;
    IF run.workspace_line IS NULL THEN
        RETURN of_run;
    END IF;
    own_line := of_run || ' ' || md5(run.workspace_line);
    INSERT INTO workspace_files (org, run_id, path, from_version, to_version, content_hash, size, mode, sensitive, kind,
                                 modified_ns, target, link_op_id)
    SELECT org, own_line, path, from_version, CASE WHEN to_version <= run.workspace_version THEN to_version END,
           content_hash, size, mode, sensitive, kind, modified_ns, target, link_op_id
    FROM workspace_files WHERE with_files AND org = run.org AND run_id = run.workspace_line
        AND int8range(from_version, to_version) && int8range(run.workspace_since, run.workspace_version, '[]');
    UPDATE runs SET workspace_line = own_line, workspace_whole = workspace_whole AND with_files
    WHERE org = run.org AND id = of_run;
    WITH kept AS (
        SELECT range_agg(int8range(workspace_since, CASE WHEN workspace_continued THEN workspace_version END, '[]'))
        FROM runs WHERE org = run.org AND workspace_line = run.workspace_line
    ), gone AS (
        DELETE FROM workspace_files WHERE org = run.org AND run_id = run.workspace_line
            AND (int8range(from_version, to_version) && (TABLE kept)) IS NOT TRUE
        RETURNING content_hash
    )
    UPDATE blobs SET check_at = now_ms() + blob_grace_ms() WHERE org = run.org AND hash IN (TABLE gone);
    RETURN own_line;
END $$;
REVOKE ALL ON FUNCTION leave_line FROM PUBLIC;

CREATE OR REPLACE FUNCTION erase(of_run text, of_op text, contents boolean, files boolean,
                                 OUT bar text, OUT ops_erased bigint, OUT artifacts_erased bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = public, pg_temp AS $$
DECLARE
    freed bytea[];
    line text;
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
        line := leave_line(of_run, of_op IS NOT NULL);
        WITH gone AS (
            DELETE FROM artifacts WHERE org = current_org() AND run_id = of_run AND (of_op IS NULL OR op_id = of_op)
            RETURNING path, content_hash
        ), links AS (
            -- An earlier run of the line may have had an op with the same id.
            SELECT path, target FROM workspace_files WHERE org = current_org() AND run_id = line AND link_op_id = of_op
                AND from_version > (SELECT workspace_since FROM runs WHERE org = current_org() AND id = of_run)
        ), unlisted AS (
            DELETE FROM workspace_files
            WHERE org = current_org() AND run_id = line
                AND (of_op IS NULL OR (path, content_hash) IN (TABLE gone) OR (path, target) IN (TABLE links))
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

-- A folder was an empty file in it.
UPDATE workspace_files
SET path = left(path, -length('/.capgate-folder')), kind = 'folder', mode = 493, content_hash = NULL
WHERE path LIKE '%/%/.capgate-folder' AND size = 0 AND mode = 420;
