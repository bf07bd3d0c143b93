-- What each file costs an op that writes very many, and what each op costs the disk.

-- One probe for each hash. With `= ANY`, a plan made while the table was young walks all of the org's blobs.
CREATE OR REPLACE FUNCTION keep_blobs(hashes bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted bytea;
BEGIN
    FOREACH wanted IN ARRAY hashes LOOP
        UPDATE blobs SET check_at = now_ms() + blob_grace_ms()
        WHERE org = current_org() AND hash = wanted AND coalesce(check_at - now_ms() < blob_grace_ms() / 2, false);
    END LOOP;
END $$;

-- A file that fits a page stays in its row, and is not cut into further rows with an index of their own.
ALTER TABLE blobs SET (toast_tuple_target = 8160);

-- A foreign key runs a query for each row, and these two asked about the same run and op every time. This asks once
-- for each statement. Neither is ever removed by itself, and whoever adds an artifact holds the run's lock.
ALTER TABLE artifacts DROP CONSTRAINT artifacts_org_run_id_fkey, DROP CONSTRAINT artifacts_org_run_id_op_id_fkey;
CREATE FUNCTION check_artifact_origins() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    origin record;
BEGIN
    FOR origin IN SELECT DISTINCT org, run_id, op_id FROM added LOOP
        IF origin.op_id IS NULL THEN
            PERFORM FROM runs WHERE org = origin.org AND id = origin.run_id;
        ELSE
            PERFORM FROM ops WHERE org = origin.org AND run_id = origin.run_id AND id = origin.op_id;
        END IF;
        IF NOT FOUND THEN
            RAISE foreign_key_violation USING MESSAGE = 'an artifact names a run or op that does not exist';
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER added AFTER INSERT ON artifacts REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION check_artifact_origins();

-- An op's result and its finishing event are each about a third of a page, and left much of every page empty. LZ4 takes
-- a fifth off in a few microseconds, after which they pack well. PostgreSQL's own method gives up on them.
DO $$
BEGIN
    ALTER TABLE events ALTER body SET COMPRESSION lz4, SET (toast_tuple_target = 2500);
    ALTER TABLE ops ALTER request SET COMPRESSION lz4, ALTER result SET COMPRESSION lz4, SET (toast_tuple_target = 2500);
EXCEPTION WHEN feature_not_supported THEN
    -- A server built without LZ4 keeps them as they were.
END $$;
ALTER TABLE pending_events SET (autovacuum_vacuum_threshold = 1000);
