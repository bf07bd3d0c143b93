-- Large content is a list of content-defined chunks, and an org keeps each chunk once.

-- Its bytes are here, or in the object that an upload listed for it.
CREATE TABLE chunks (
    org text NOT NULL,
    hash sha256_hash NOT NULL,
    size integer NOT NULL CHECK (size > 0),
    content bytea CHECK (length(content) = size),
    upload text,
    number integer,
    PRIMARY KEY (org, hash),
    CHECK ((content IS NULL) <> (upload IS NULL))
);
ALTER TABLE chunks ALTER content SET STORAGE EXTERNAL;
-- Locking a row takes the right to update some column.
CALL tenant_table('chunks', 'SELECT, INSERT, UPDATE (number)');

-- A place in an upload names its chunk. One of version 1.0.0 holds its bytes itself, or if `in_bucket`, is a row of
-- blob_objects.
ALTER TABLE blob_chunks ALTER content DROP NOT NULL, ADD hash bytea,
    ADD CHECK ((content IS NULL) <> (hash IS NULL)) NOT VALID,
    ADD FOREIGN KEY (org, hash) REFERENCES chunks NOT VALID;
CREATE INDEX blob_chunks_by_hash ON blob_chunks (hash, org) WHERE hash IS NOT NULL;

-- An upload takes with it the chunks that no other has, and the objects that hold no chunk. Chunks are locked before
-- they are judged, in the order in which writers lock them. So a writer's use of one is either seen here, or finds it
-- gone and sends it again; and of two uploads that go at once, the second sees that the first has gone.
CREATE FUNCTION release_chunks() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    freed bytea[];
BEGIN
    WITH gone AS (DELETE FROM blob_chunks WHERE org = OLD.org AND upload = OLD.id RETURNING hash)
    SELECT array_agg(DISTINCT hash ORDER BY hash) FILTER (WHERE hash IS NOT NULL) INTO freed FROM gone;
    PERFORM FROM unnest(freed) wanted (its_hash),
        LATERAL (SELECT FROM chunks WHERE org = OLD.org AND hash = its_hash FOR UPDATE) locked;
    FOR i IN 1 .. coalesce(cardinality(freed), 0) LOOP
        CONTINUE WHEN EXISTS (SELECT FROM blob_chunks WHERE hash = freed[i] AND org = OLD.org);
        WITH gone AS (DELETE FROM chunks WHERE org = OLD.org AND hash = freed[i] RETURNING upload, number)
        UPDATE blob_objects SET dropped = true WHERE org = OLD.org AND (upload, number) = (SELECT upload, number FROM gone);
    END LOOP;
    UPDATE blob_objects object SET dropped = true
    WHERE org = OLD.org AND upload = OLD.id AND NOT dropped AND NOT EXISTS (
        SELECT FROM chunks WHERE org = OLD.org AND hash = object.hash AND upload = OLD.id AND number = object.number
        OFFSET 0);
    RETURN OLD;
END $$;
DROP TRIGGER removed ON blob_uploads;
DROP FUNCTION drop_objects;
CREATE TRIGGER removed BEFORE DELETE ON blob_uploads FOR EACH ROW EXECUTE FUNCTION release_chunks();
CALL cross_org_function('release_chunks()');
