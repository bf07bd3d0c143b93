-- Accounts that are connected by OAuth2 consent. Such a secret's sealed value says with whom and as which client;
-- its tokens are in oauth_tokens.

ALTER TABLE secrets ADD issuer text, -- NULL for a value that was pasted
    ADD scope text,
    ADD wanted_scope text; -- what the server has asked for since, for the next consent
GRANT UPDATE (wanted_scope) ON secrets TO capgate_gateway;

CREATE INDEX secrets_revoked ON secrets (org) WHERE revoked_at IS NOT NULL AND ended_at IS NULL;
CREATE FUNCTION revoked_connections() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM secrets WHERE revoked_at IS NOT NULL AND ended_at IS NULL AND issuer IS NOT NULL
$$;
CALL cross_org_function('revoked_connections()');

-- Someone who has been sent to a vendor and has not come back. Each account has one at most.
CREATE TABLE consents (
    org text NOT NULL REFERENCES orgs,
    name text NOT NULL,
    person text NOT NULL, -- empty for the org's account
    state_hash bytea NOT NULL CHECK (length(state_hash) = 32),
    begun_with bytea NOT NULL CHECK (length(begun_with) = 32), -- the hash of a session's cookie, or of a token
    origins text[] NOT NULL,
    key_id text NOT NULL,
    sealed bytea NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (org, name, person),
    UNIQUE (org, state_hash)
);
CALL tenant_table('consents', 'SELECT, INSERT, UPDATE (state_hash, begun_with, origins, key_id, sealed, expires_at), DELETE');
