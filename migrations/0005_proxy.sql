-- The credential proxy: sealed secrets and OAuth2 tokens, rate limits, and idempotency keys.

-- Which master key seals. With no row it is the oldest in the key file. Sealing holds a shared advisory lock
-- and switching an exclusive one, so nothing is sealed under the old key once a switch has committed.
CREATE TABLE sealing_key (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    key_id text NOT NULL
);
CALL shared_table('sealing_key', 'SELECT, INSERT, UPDATE (key_id)');

-- Every version has a row. Only the newest keeps its ciphertext, and not once it is deleted.
CREATE TABLE secrets (
    org text NOT NULL REFERENCES orgs,
    name text NOT NULL CHECK (name ~ '^[A-Za-z0-9_.-]{1,64}$'),
    specialist text NOT NULL, -- empty for the whole org
    version bigint NOT NULL CHECK (version > 0),
    origins text[] NOT NULL CHECK (cardinality(origins) > 0),
    key_id text,
    sealed bytea,
    created_at bigint NOT NULL DEFAULT now_ms(),
    created_by text NOT NULL,
    ended_at bigint,
    PRIMARY KEY (org, name, specialist, version),
    CHECK ((sealed IS NULL) = (ended_at IS NOT NULL)),
    CHECK ((sealed IS NULL) = (key_id IS NULL))
);
CREATE UNIQUE INDEX secrets_current ON secrets (org, name, specialist) WHERE ended_at IS NULL;
CALL tenant_table('secrets', 'SELECT, INSERT, UPDATE (key_id, sealed, ended_at)');
-- At the commit, so that the version's row is the last lock taken.
CREATE CONSTRAINT TRIGGER changed AFTER INSERT OR UPDATE ON secrets INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION advance_identity_version();

-- What a token endpoint gave for one version of a secret. The holder of the lease is the one who may ask again.
CREATE TABLE oauth_tokens (
    org text NOT NULL,
    id bytea NOT NULL CHECK (length(id) = 32), -- a hash of the secret's version, the endpoint and the scope
    name text NOT NULL,
    specialist text NOT NULL,
    version bigint NOT NULL,
    generation bigint NOT NULL DEFAULT 0,
    key_id text,
    sealed bytea,
    renew_at bigint NOT NULL DEFAULT 0,
    expires_at bigint NOT NULL DEFAULT 0,
    leased_until bigint NOT NULL,
    PRIMARY KEY (org, id),
    FOREIGN KEY (org, name, specialist, version) REFERENCES secrets,
    CHECK ((sealed IS NULL) = (key_id IS NULL))
);
CALL tenant_table('oauth_tokens', 'SELECT, INSERT, UPDATE (generation, key_id, sealed, renew_at, expires_at, leased_until), DELETE');

CREATE FUNCTION orgs_sealed_under_other_keys(kept text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT org FROM secrets WHERE key_id <> kept UNION SELECT org FROM oauth_tokens WHERE key_id <> kept
$$;
CALL cross_org_function('orgs_sealed_under_other_keys(text)');

-- When the latest requests under one limit were, or will be, sent. A crash forgets them, which costs one burst.
CREATE UNLOGGED TABLE tool_rates (
    org text NOT NULL,
    name text NOT NULL,
    turns bigint[] NOT NULL,
    PRIMARY KEY (org, name)
) WITH (fillfactor = 50);
CALL tenant_table('tool_rates', 'SELECT, INSERT, UPDATE (turns)');

-- How long until a request may go with at most `calls` in any `per_ms`. If that is within `patience_ms`, the
-- turn is taken.
CREATE FUNCTION take_tool_turn(limit_name text, calls integer, per_ms bigint, patience_ms bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    recent bigint[];
    asked_at bigint;
    turn bigint;
BEGIN
    INSERT INTO tool_rates (name, turns) VALUES (limit_name, '{}') ON CONFLICT DO NOTHING;
    SELECT turns INTO recent FROM tool_rates WHERE org = current_org() AND name = limit_name FOR UPDATE;
    asked_at := now_ms();
    recent := ARRAY(SELECT taken FROM unnest(recent) taken WHERE taken > asked_at - per_ms ORDER BY taken);
    turn := greatest(asked_at, recent[cardinality(recent) - calls + 1] + per_ms);
    IF turn - asked_at <= patience_ms THEN
        UPDATE tool_rates SET turns = recent || turn WHERE org = current_org() AND name = limit_name;
    END IF;
    RETURN turn - asked_at;
END $$;

-- The op that holds a key. How that op ended says whether the write happened, so nothing here can disagree
-- with it. A write that certainly did not happen gives its key up.
CREATE TABLE idempotency_keys (
    org text NOT NULL,
    tool text NOT NULL,
    key_hash bytea NOT NULL CHECK (length(key_hash) = 32),
    input_hash bytea NOT NULL CHECK (length(input_hash) = 32),
    run_id text NOT NULL,
    op_id text NOT NULL,
    PRIMARY KEY (org, tool, key_hash),
    FOREIGN KEY (org, run_id, op_id) REFERENCES ops
);
CALL tenant_table('idempotency_keys', 'SELECT, INSERT, DELETE');
