-- Roles, tenancy, blobs and the ledger. Times are bigint milliseconds; hashes are 32 bytes.
-- This file starts as the migrating login; later ones run as capgate_owner.

-- capgate_owner owns the tables. capgate_gateway is the gateway's login and sees one org at a time.
-- capgate_definer owns the few functions that look across orgs.
DO $$
DECLARE
    role text[];
BEGIN
    FOREACH role SLICE 1 IN ARRAY ARRAY[['capgate_owner', 'NOLOGIN NOINHERIT'], ['capgate_definer', 'NOLOGIN'],
                                        ['capgate_gateway', 'LOGIN']] LOOP
        CONTINUE WHEN EXISTS (SELECT FROM pg_roles WHERE rolname = role[1]);
        BEGIN
            EXECUTE format('CREATE ROLE %I %s', role[1], role[2]);
        EXCEPTION WHEN duplicate_object OR unique_violation THEN
            -- Roles belong to the cluster, where another database may be migrating too.
        END;
    END LOOP;
    IF NOT pg_has_role('capgate_owner', 'capgate_definer', 'MEMBER') THEN
        GRANT capgate_definer TO capgate_owner;
    END IF;
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        GRANT capgate_owner TO CURRENT_USER;
    END IF;
END $$;

REVOKE CREATE ON SCHEMA public FROM PUBLIC;
GRANT USAGE, CREATE ON SCHEMA public TO capgate_owner, capgate_definer;
GRANT USAGE ON SCHEMA public TO capgate_gateway;
SET LOCAL ROLE capgate_owner;

CREATE TABLE schema_migrations (
    name text PRIMARY KEY,
    hash bytea NOT NULL,
    applied_at bigint NOT NULL
);
GRANT SELECT ON schema_migrations TO capgate_gateway;

CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql VOLATILE
    RETURN (date_part('epoch', clock_timestamp()) * 1000)::bigint;

-- NULL or empty outside a tenant's transaction, and no org has either name.
CREATE FUNCTION current_org() RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN current_setting('capgate.org', true);

-- For a table with an `org` column: forces row-level security and grants the gateway these privileges.
CREATE PROCEDURE tenant_table(name regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, '
                   'ALTER org SET DEFAULT current_org()', name);
    EXECUTE format('CREATE POLICY own_org ON %s TO capgate_gateway USING (org = current_org())', name);
    EXECUTE format('CREATE POLICY every_org ON %s TO capgate_definer USING (true)', name);
    CALL shared_table(name, privileges);
END $$;

-- For a table that belongs to no org. With empty privileges, only cross-org functions reach it.
CREATE PROCEDURE shared_table(name regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO capgate_definer', name);
    IF privileges <> '' THEN
        EXECUTE format('GRANT %s ON %s TO capgate_gateway', privileges, name);
    END IF;
END $$;

-- Lets the gateway call a function that sees every org's rows. Keep such a function narrow: it should return
-- which org to look in, and leave the rest to that org's own transaction.
CREATE PROCEDURE cross_org_function(signature regprocedure) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER FUNCTION %s SECURITY DEFINER SET search_path = public, pg_temp', signature);
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', signature);
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO capgate_gateway', signature);
    EXECUTE format('ALTER FUNCTION %s OWNER TO capgate_definer', signature);
END $$;

REVOKE ALL ON PROCEDURE tenant_table, shared_table, cross_org_function FROM PUBLIC;

CREATE TABLE orgs (
    org text PRIMARY KEY CHECK (org ~ '^[a-z0-9][a-z0-9_-]{0,62}$'),
    created_at bigint NOT NULL DEFAULT now_ms()
);
CALL tenant_table('orgs', 'SELECT, INSERT');

-- Blobs. One that fits a chunk sits in its own row; a larger one is the chunks of the upload that brought it.

CREATE TABLE blob_uploads (
    org text NOT NULL REFERENCES orgs,
    id text NOT NULL,
    active_at bigint DEFAULT now_ms(), -- NULL once it has become a blob
    in_bucket boolean NOT NULL DEFAULT false,
    PRIMARY KEY (org, id)
);
CREATE INDEX blob_uploads_unfinished ON blob_uploads (active_at) WHERE active_at IS NOT NULL;
CALL tenant_table('blob_uploads', 'SELECT, INSERT, UPDATE (active_at), DELETE');

CREATE TABLE blob_chunks (
    org text NOT NULL,
    upload text NOT NULL,
    number integer NOT NULL CHECK (number >= 0),
    content bytea NOT NULL,
    PRIMARY KEY (org, upload, number),
    FOREIGN KEY (org, upload) REFERENCES blob_uploads ON DELETE CASCADE
);
-- Compressing would cost more time than the rest of an upload.
ALTER TABLE blob_chunks ALTER content SET STORAGE EXTERNAL;
CALL tenant_table('blob_chunks', 'SELECT, INSERT');

-- With an object store, an upload is objects in place of chunks. A row outlives its upload until its object is deleted.
CREATE TABLE blob_objects (
    org text NOT NULL,
    upload text NOT NULL,
    number integer NOT NULL CHECK (number >= 0),
    hash bytea NOT NULL CHECK (length(hash) = 32),
    dropped boolean NOT NULL DEFAULT false,
    PRIMARY KEY (org, upload, number)
);
CREATE INDEX blob_objects_dropped ON blob_objects (org) WHERE dropped;
CALL tenant_table('blob_objects', 'SELECT, INSERT, UPDATE (dropped), DELETE');

CREATE FUNCTION drop_objects() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE blob_objects SET dropped = true WHERE org = OLD.org AND upload = OLD.id;
    RETURN NULL;
END $$;
CREATE TRIGGER removed AFTER DELETE ON blob_uploads FOR EACH ROW WHEN (OLD.in_bucket) EXECUTE FUNCTION drop_objects();

CREATE FUNCTION orgs_with_dropped_objects() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT DISTINCT org FROM blob_objects WHERE dropped
$$;
CALL cross_org_function('orgs_with_dropped_objects()');

CREATE FUNCTION any_blob_objects() RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM blob_objects)
$$;
CALL cross_org_function('any_blob_objects()');

-- The key of an object by which gateways know the deployment's bucket.
CREATE TABLE blob_bucket (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    mark text NOT NULL
);
CALL shared_table('blob_bucket', 'SELECT, INSERT');

CREATE TABLE blobs (
    org text NOT NULL REFERENCES orgs,
    hash bytea NOT NULL CHECK (length(hash) = 32),
    size bigint NOT NULL CHECK (size >= 0),
    content bytea CHECK (length(content) = size),
    upload text,
    created_at bigint NOT NULL DEFAULT now_ms(),
    PRIMARY KEY (org, hash),
    FOREIGN KEY (org, upload) REFERENCES blob_uploads,
    CHECK ((content IS NULL) <> (upload IS NULL))
);
CREATE UNIQUE INDEX blobs_by_upload ON blobs (org, upload) WHERE upload IS NOT NULL;
ALTER TABLE blobs ALTER content SET STORAGE EXTERNAL;
CALL tenant_table('blobs', 'SELECT, INSERT');

CREATE FUNCTION orgs_with_idle_uploads(idle_since bigint) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT DISTINCT org FROM blob_uploads WHERE active_at <= idle_since
$$;
CALL cross_org_function('orgs_with_idle_uploads(bigint)');

-- The ledger. `body` holds the bytes that are hashed; the columns beside it repeat parts of it for searching.
-- There is no foreign key to orgs, which would make every writer of an org lock the same row.

-- An event too wide for the ledger's indexes must fail when it is written, or it would stall its org's sequencing.
CREATE DOMAIN event_key AS text CHECK (octet_length(VALUE) BETWEEN 1 AND 512);

CREATE TABLE pending_events (
    org event_key NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    time bigint NOT NULL,
    type event_key COLLATE "C" NOT NULL,
    run_id event_key,
    op_id text,
    reason event_key,
    body bytea NOT NULL,
    PRIMARY KEY (org, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false, toast_tuple_target = 8160);
CALL tenant_table('pending_events', 'INSERT');

CREATE TABLE events (
    org text NOT NULL,
    position bigint NOT NULL CHECK (position > 0),
    time bigint NOT NULL,
    type text COLLATE "C" NOT NULL,
    run_id text,
    op_id text,
    reason text,
    body bytea NOT NULL,
    PRIMARY KEY (org, position)
) WITH (toast_tuple_target = 8160);
CREATE INDEX events_by_run ON events (org, run_id, position) WHERE run_id IS NOT NULL;
CREATE INDEX events_by_type ON events (org, type, position);
CREATE INDEX events_by_reason ON events (org, reason, position) WHERE reason IS NOT NULL;
CREATE INDEX events_by_time ON events (org, time, position);
CALL tenant_table('events', 'SELECT');
REVOKE UPDATE, DELETE ON events FROM capgate_definer;

CREATE TABLE ledger_heads (
    org text PRIMARY KEY,
    position bigint NOT NULL CHECK (position >= 0),
    -- The greatest time so far, and the most by which an event's time has fallen short of an earlier position's.
    -- With that bound, a range of times can be turned into a range of positions.
    latest bigint NOT NULL DEFAULT 0,
    disorder bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);
CALL tenant_table('ledger_heads', 'SELECT');

-- Steps from one org to the next through the index, so a backlog in one costs nothing here.
CREATE FUNCTION orgs_with_pending_events() RETURNS SETOF text LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE found (org) AS (
        SELECT min(org) FROM pending_events
        UNION ALL
        SELECT (SELECT min(org) FROM pending_events WHERE org > found.org) FROM found WHERE org IS NOT NULL
    )
    SELECT org FROM found WHERE org IS NOT NULL;
END $$;
CALL cross_org_function('orgs_with_pending_events()');

-- Moves the current org's oldest pending events into the ledger and says how many. The head's row lock admits
-- one caller at a time, so positions become visible in order.
CREATE FUNCTION sequence_events(at_most bigint) RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    head ledger_heads;
    moved bigint;
BEGIN
    IF NOT EXISTS (SELECT FROM pending_events WHERE org = current_org()) THEN
        RETURN 0;
    END IF;
    INSERT INTO ledger_heads VALUES (current_org(), 0) ON CONFLICT DO NOTHING;
    SELECT * INTO head FROM ledger_heads WHERE org = current_org() FOR UPDATE;
    WITH taken AS (
        DELETE FROM pending_events
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM pending_events WHERE org = current_org() ORDER BY id LIMIT at_most))
        RETURNING *
    ), placed AS (
        INSERT INTO events (org, position, time, type, run_id, op_id, reason, body)
        SELECT org, head.position + row_number() OVER (ORDER BY id), time, type, run_id, op_id, reason, body FROM taken
        RETURNING position, time
    )
    SELECT count(*), greatest(head.latest, max(time)), greatest(head.disorder, max(so_far - time))
    INTO moved, head.latest, head.disorder
    FROM (SELECT time, greatest(head.latest, max(time) OVER (ORDER BY position)) AS so_far FROM placed) timed;
    UPDATE ledger_heads SET position = head.position + moved, latest = head.latest, disorder = head.disorder
    WHERE org = current_org();
    RETURN moved;
END $$;
CALL cross_org_function('sequence_events(bigint)');
