-- A model's request repeats its whole conversation, so it is stored as pieces, which its run keeps once each.
-- See lib/store/pieces.h.

CREATE TABLE request_pieces (
    org text NOT NULL,
    run_id text NOT NULL,
    hash sha256_hash NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (org, run_id, hash),
    FOREIGN KEY (org, run_id) REFERENCES runs
);
DO $$
BEGIN
    ALTER TABLE request_pieces ALTER content SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- A server built without LZ4 uses its own method.
END $$;
CALL tenant_table('request_pieces', 'SELECT, INSERT');

ALTER TABLE ops
    ADD part text,           -- what it is in an agent's story; NULL for most ops
    ADD request_root bytea,  -- these two stand in for `request`
    ADD pieced_size bigint,
    ADD sentence text,       -- what such a request asks, so that a list need not read it
    ADD input_tokens bigint NOT NULL DEFAULT 0,
    ADD output_tokens bigint NOT NULL DEFAULT 0;
GRANT UPDATE (part, input_tokens, output_tokens) ON ops TO capgate_gateway;
CREATE INDEX ops_pieced ON ops (org, run_id, number) WHERE request_root IS NOT NULL;

CREATE FUNCTION hashes_in(list bytea) RETURNS TABLE (place integer, its_hash bytea) LANGUAGE sql IMMUTABLE AS $$
    SELECT place, substring(list FROM place FOR 32) FROM generate_series(1, length(list), 32) place
$$;

-- The pieces that a list of hashes names, one after another.
CREATE FUNCTION pieces_joined(of_run text, list bytea) RETURNS bytea LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    joined bytea;
    whole boolean;
BEGIN
    list := list || ''; -- reads it from wherever it is stored, once
    SELECT string_agg(content, '' ORDER BY place), count(content) = count(*) INTO joined, whole
    FROM hashes_in(list) LEFT JOIN LATERAL (
        SELECT content FROM request_pieces WHERE org = current_org() AND run_id = of_run AND hash = its_hash LIMIT 1
    ) found ON true;
    IF NOT whole THEN
        RAISE data_corrupted USING MESSAGE = 'a piece of a stored request is missing';
    END IF;
    RETURN joined;
END $$;

-- Only erase() sets a request, and it holds the run's lock, as does whoever adds pieces.
CREATE FUNCTION forget_pieces() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.request_root := NULL;
    NEW.pieced_size := NULL;
    NEW.sentence := NULL;
    PERFORM set_config('capgate.pieces_released', '', true);
    RETURN NEW;
END $$;
CREATE TRIGGER erasing BEFORE UPDATE OF request ON ops FOR EACH ROW WHEN (OLD.request_root IS NOT NULL)
    EXECUTE FUNCTION forget_pieces();

-- It fires once the statement has erased all of its ops, so the first firing does the work of them all.
CREATE FUNCTION release_pieces() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('capgate.pieces_released') <> OLD.run_id THEN
        PERFORM set_config('capgate.pieces_released', OLD.run_id, true);
        DELETE FROM request_pieces WHERE org = OLD.org AND run_id = OLD.run_id AND hash = ANY (ARRAY(
            SELECT hash::bytea FROM request_pieces WHERE org = OLD.org AND run_id = OLD.run_id
            EXCEPT
            SELECT its_hash FROM ops, LATERAL (SELECT request_root || pieces_joined(run_id, request_root) OFFSET 0) named (list),
                hashes_in(list)
            WHERE org = OLD.org AND run_id = OLD.run_id AND request_root IS NOT NULL));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER erased AFTER UPDATE OF request ON ops FOR EACH ROW WHEN (OLD.request_root IS NOT NULL)
    EXECUTE FUNCTION release_pieces();
