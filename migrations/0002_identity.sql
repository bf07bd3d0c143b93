-- Who may call, and under which manifest: specialists, publications, builds, runners, tokens, revocations.

-- What concerns the whole deployment is kept in this org.
SET LOCAL ROLE capgate_definer;
INSERT INTO orgs (org) VALUES ('system');
SET LOCAL ROLE capgate_owner;

CREATE TABLE specialists (
    org text NOT NULL REFERENCES orgs CHECK (org <> 'system'),
    name text NOT NULL CHECK (name ~ '^[a-z0-9][a-z0-9_-]{0,62}$'),
    manifest_hash bytea, -- the newest publication
    created_at bigint NOT NULL DEFAULT now_ms(),
    PRIMARY KEY (org, name)
);
CALL tenant_table('specialists', 'SELECT, INSERT, UPDATE (manifest_hash)');

-- Policies and tool definitions, by canonical hash, so that renewing a manifest does not copy them.
CREATE TABLE documents (
    org text NOT NULL REFERENCES orgs,
    hash bytea NOT NULL CHECK (length(hash) = 32),
    content bytea NOT NULL,
    PRIMARY KEY (org, hash)
);
CALL tenant_table('documents', 'SELECT, INSERT');

CREATE TABLE manifests (
    org text NOT NULL,
    hash bytea NOT NULL CHECK (length(hash) = 32),
    specialist text NOT NULL,
    policy_hash bytea NOT NULL,
    tools_hash bytea NOT NULL,
    key_id text NOT NULL, -- this and the envelope change when the same manifest is signed by a new key
    envelope bytea NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    published_at bigint NOT NULL DEFAULT now_ms(),
    published_by text NOT NULL,
    PRIMARY KEY (org, hash),
    UNIQUE (org, specialist, hash),
    FOREIGN KEY (org, specialist) REFERENCES specialists,
    FOREIGN KEY (org, policy_hash) REFERENCES documents,
    FOREIGN KEY (org, tools_hash) REFERENCES documents
);
CALL tenant_table('manifests', 'SELECT, INSERT, UPDATE (key_id, envelope, published_at, published_by)');
ALTER TABLE specialists ADD FOREIGN KEY (org, name, manifest_hash) REFERENCES manifests (org, specialist, hash);

CREATE TABLE builds (
    org text NOT NULL,
    hash bytea NOT NULL CHECK (length(hash) = 32),
    specialist text NOT NULL,
    name text NOT NULL,
    build_id text NOT NULL,
    manifest_hash bytea NOT NULL, -- the one in its seal
    created_at bigint NOT NULL DEFAULT now_ms(),
    created_by text NOT NULL,
    PRIMARY KEY (org, hash),
    UNIQUE (org, specialist, hash),
    FOREIGN KEY (org, specialist, manifest_hash) REFERENCES manifests (org, specialist, hash)
);
CALL tenant_table('builds', 'SELECT, INSERT');

CREATE TABLE bootstrap_tokens (
    org text NOT NULL,
    id text NOT NULL,
    secret_hash bytea NOT NULL CHECK (length(secret_hash) = 32),
    specialist text NOT NULL,
    build_hash bytea NOT NULL,
    expires_at bigint NOT NULL,
    created_by text NOT NULL,
    issuers text[] NOT NULL, -- see token_lineage()
    PRIMARY KEY (org, id),
    FOREIGN KEY (org, specialist, build_hash) REFERENCES builds (org, specialist, hash)
);
CREATE INDEX bootstrap_tokens_by_secret ON bootstrap_tokens (secret_hash);
CALL tenant_table('bootstrap_tokens', 'SELECT, INSERT');

CREATE TABLE runners (
    org text NOT NULL,
    id text NOT NULL,
    specialist text NOT NULL,
    build_hash bytea NOT NULL,
    token_id text NOT NULL,
    request_hash bytea NOT NULL, -- of the CSR, so that an enrolment whose reply was lost can be repeated
    enrolled_at bigint NOT NULL DEFAULT now_ms(),
    -- The last accepted registration; NULL before the first.
    registered_at bigint,
    manifest_hash bytea,
    runner_version text,
    supported_ops text[],
    sandbox_mode text,
    booted_at bigint,
    PRIMARY KEY (org, id),
    UNIQUE (org, token_id), -- this is what makes a bootstrap token single-use
    FOREIGN KEY (org, token_id) REFERENCES bootstrap_tokens,
    FOREIGN KEY (org, specialist, build_hash) REFERENCES builds (org, specialist, hash),
    FOREIGN KEY (org, specialist, manifest_hash) REFERENCES manifests (org, specialist, hash)
);
CALL tenant_table('runners', 'SELECT, INSERT, UPDATE (registered_at, manifest_hash, runner_version, '
                             'supported_ops, sandbox_mode, booted_at)');

-- Every certificate that the gateway issued. Workers' are in the system org.
CREATE TABLE certificates (
    org text NOT NULL REFERENCES orgs,
    fingerprint bytea NOT NULL CHECK (length(fingerprint) = 32),
    holder text NOT NULL, -- a runner's id or a worker's name
    hosts text[] NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (fingerprint, org)
);
CALL tenant_table('certificates', 'SELECT, INSERT');

-- One row for each org in which a token holds a role. A role in the system org holds in every org.
CREATE TABLE tokens (
    org text NOT NULL REFERENCES orgs,
    id text NOT NULL,
    secret_hash bytea NOT NULL CHECK (length(secret_hash) = 32),
    person text NOT NULL,
    role text NOT NULL CHECK (role IN ('admin', 'ops', 'expert', 'auditor', 'provisioner')),
    created_at bigint NOT NULL DEFAULT now_ms(),
    created_by text NOT NULL,
    issuers text[] NOT NULL, -- see token_lineage()
    expires_at bigint NOT NULL,
    PRIMARY KEY (org, id)
);
CREATE INDEX tokens_by_secret ON tokens (secret_hash);
CALL tenant_table('tokens', 'SELECT, INSERT');

-- Insert-only: nothing that was revoked comes back. Hashes are subjects in their written form.
CREATE TABLE revocations (
    org text NOT NULL REFERENCES orgs,
    kind text NOT NULL CHECK (kind IN ('key', 'manifest', 'build', 'certificate', 'token')),
    subject text NOT NULL,
    comment text,
    revoked_at bigint NOT NULL DEFAULT now_ms(),
    revoked_by text NOT NULL,
    PRIMARY KEY (org, kind, subject)
);
CREATE INDEX revocations_by_time ON revocations (revoked_at);
CALL tenant_table('revocations', 'SELECT, INSERT');

CREATE FUNCTION hash_text(hash bytea) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN 'sha256:' || encode(hash, 'hex');

-- These two look in the current org and in the system org, whose rows the gateway's role cannot see from here.
CREATE FUNCTION is_revoked(of_kind text, of_subject text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM revocations
                   WHERE org IN (current_org(), 'system') AND kind = of_kind AND subject = of_subject);
END $$;
CALL cross_org_function('is_revoked(text, text)');

CREATE FUNCTION revocation_of(runner_id text, of_manifest bytea) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM revocations WHERE org IN (current_org(), 'system')) THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT part.kind
        FROM (SELECT held.* FROM runners,
                  LATERAL (VALUES ('certificate', id), ('token', token_id), ('build', hash_text(build_hash))) held
              WHERE org = current_org() AND id = runner_id
              UNION ALL
              SELECT held.* FROM manifests, LATERAL (VALUES ('manifest', hash_text(hash)), ('key', key_id)) held
              WHERE org = current_org() AND hash = of_manifest) part (kind, subject)
        WHERE EXISTS (SELECT FROM revocations
                      WHERE org IN (current_org(), 'system') AND kind = part.kind AND subject = part.subject)
        LIMIT 1);
END $$;
CALL cross_org_function('revocation_of(text, bytea)');

CREATE FUNCTION orgs_with_revocations(since bigint) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT org FROM revocations WHERE revoked_at >= since
    UNION
    SELECT org FROM orgs WHERE EXISTS (SELECT FROM revocations WHERE revoked_at >= since AND org = 'system')
$$;
CALL cross_org_function('orgs_with_revocations(bigint)');

-- Revoking a certificate revokes its holder, who may have renewed it since. The system org sees every holder.
CREATE FUNCTION certificate_holder(of_fingerprint bytea) RETURNS text LANGUAGE sql AS $$
    SELECT holder FROM certificates WHERE fingerprint = of_fingerprint AND current_org() IN (org, 'system')
$$;
CALL cross_org_function('certificate_holder(bytea)');

CREATE FUNCTION org_of_bootstrap_token(secret bytea) RETURNS text LANGUAGE sql AS $$
    SELECT org FROM bootstrap_tokens WHERE secret_hash = secret
$$;
CALL cross_org_function('org_of_bootstrap_token(bytea)');

-- What the holder of this secret may do. A role in the system org comes back once for every org, after any
-- role held in that org itself.
CREATE FUNCTION token_roles(secret bytea)
    RETURNS TABLE (org text, role text, id text, person text, expires_at bigint, revoked boolean) LANGUAGE sql AS $$
    SELECT orgs.org, t.role, t.id, t.person, t.expires_at,
           EXISTS (SELECT FROM revocations r WHERE r.org IN (t.org, 'system') AND kind = 'token' AND subject = t.id)
    FROM tokens t JOIN orgs ON t.org IN (orgs.org, 'system')
    WHERE t.secret_hash = secret
    ORDER BY orgs.org COLLATE "C", t.org = 'system'
$$;
CALL cross_org_function('token_roles(bytea)');

-- The issuers of a token that this one makes: its own issuers, and then itself. NULL, which no token can be stored
-- with, once it is revoked. The lock makes sure that a revocation either sees the new token or comes before it.
CREATE FUNCTION token_lineage(issuer text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    IF issuer IS NULL THEN
        RETURN '{}';
    END IF;
    PERFORM pg_advisory_xact_lock_shared(hashtextextended('issuing', 0));
    RETURN (SELECT issuers || id FROM tokens
            WHERE org IN (current_org(), 'system') AND id = issuer AND NOT is_revoked('token', id) LIMIT 1);
END $$;
CALL cross_org_function('token_lineage(text)');

-- The tokens that descend from this one, less bootstrap tokens that can no longer admit anyone. No more are made until
-- the transaction ends. The system org sees every org's.
CREATE FUNCTION tokens_issued_by(issuer text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('issuing', 0));
    RETURN QUERY
        SELECT id FROM tokens WHERE current_org() IN (org, 'system') AND issuer = ANY (issuers)
        UNION
        SELECT t.id FROM bootstrap_tokens t
        WHERE current_org() IN (t.org, 'system') AND issuer = ANY (t.issuers)
          AND (t.expires_at > now_ms()
               OR EXISTS (SELECT FROM runners r JOIN certificates c ON (c.org, c.holder) = (r.org, r.id)
                          WHERE (r.org, r.token_id) = (t.org, t.id) AND c.expires_at > now_ms()));
END $$;
CALL cross_org_function('tokens_issued_by(text)');

-- Grows with every change that can outdate what a gateway remembers about a caller, a specialist or a
-- secret, so one read tells it whether all of that still holds.
CREATE TABLE identity_version (version bigint NOT NULL);
INSERT INTO identity_version VALUES (1);
CALL shared_table('identity_version', 'SELECT');

CREATE FUNCTION advance_identity_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE identity_version SET version = version + 1;
    RETURN NULL;
END $$;
CREATE TRIGGER changed AFTER INSERT ON orgs FOR EACH ROW EXECUTE FUNCTION advance_identity_version();
CREATE TRIGGER changed AFTER INSERT ON revocations EXECUTE FUNCTION advance_identity_version();
CREATE TRIGGER changed AFTER UPDATE ON specialists FOR EACH ROW EXECUTE FUNCTION advance_identity_version();
CREATE TRIGGER changed AFTER UPDATE OR DELETE ON tokens EXECUTE FUNCTION advance_identity_version();
CALL cross_org_function('advance_identity_version()');
-- So that later migrations may add such triggers.
SET LOCAL ROLE capgate_definer;
GRANT EXECUTE ON FUNCTION advance_identity_version TO capgate_owner;
SET LOCAL ROLE capgate_owner;
