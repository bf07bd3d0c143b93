-- Runners that are bound to a person, and each person's own secrets. A `person` here is a key: see person_key().

ALTER TABLE tokens DROP CONSTRAINT tokens_role_check, ADD CONSTRAINT tokens_role_check
    CHECK (role IN ('admin', 'ops', 'expert', 'auditor', 'provisioner', 'member', 'delegator'));

ALTER TABLE bootstrap_tokens ADD on_behalf_of text; -- as it was spelled
-- From the certificate of the runner that claimed it. Without one, on_behalf_of is only what a runner said.
ALTER TABLE runs ADD person text,
    ADD predates_binding boolean NOT NULL DEFAULT true; -- an earlier release made it; this one writes false

-- Gateways of earlier releases connect under this name, and know nothing of what follows. None can start again.
CREATE FUNCTION earlier_gateway_connected() RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'capgate')
        AND current_setting('application_name') <> 'capgate'
$$;
CALL cross_org_function('earlier_gateway_connected()');

-- A person's secret is filed under no real specialist, so a gateway of the previous release, which may still be
-- running, never takes it for the org's.
ALTER TABLE secrets ADD person text NOT NULL DEFAULT '', ADD CHECK ((person <> '') = (specialist = '(person)')),
    ADD revoked_at bigint; -- when the vendor was found to have withdrawn it
GRANT UPDATE (revoked_at) ON secrets TO capgate_gateway;
ALTER TABLE oauth_tokens ADD person text NOT NULL DEFAULT '',
    DROP CONSTRAINT oauth_tokens_org_name_specialist_version_fkey;
ALTER TABLE secrets DROP CONSTRAINT secrets_pkey, ADD PRIMARY KEY (org, name, specialist, person, version);
ALTER TABLE oauth_tokens ADD FOREIGN KEY (org, name, specialist, person, version) REFERENCES secrets;
CREATE INDEX oauth_tokens_by_secret ON oauth_tokens (org, name, person);
DROP INDEX secrets_current;
CREATE UNIQUE INDEX secrets_current ON secrets (org, name, person, specialist) WHERE ended_at IS NULL;

-- Grows with every change to one of the org's secrets, which outdates only that org's cached ones.
ALTER TABLE orgs ADD secrets_version bigint NOT NULL DEFAULT 1;

CREATE FUNCTION advance_secrets_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE orgs SET secrets_version = secrets_version + 1 WHERE org = NEW.org;
    IF earlier_gateway_connected() THEN
        UPDATE identity_version SET version = version + 1;
    END IF;
    RETURN NULL;
END $$;
DROP TRIGGER changed ON secrets;
-- At the commit, so that the version's row is the last lock taken.
CREATE CONSTRAINT TRIGGER changed AFTER INSERT OR UPDATE ON secrets INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION advance_secrets_version();
CALL cross_org_function('advance_secrets_version()');
