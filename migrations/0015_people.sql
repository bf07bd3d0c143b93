-- One person under several names, and tokens that end with the sign-in that made them.

-- The other names that an OpenID provider knows the person by. They only ever show that two names are one person.
ALTER TABLE tokens ADD aliases text[] NOT NULL DEFAULT '{}';
ALTER TABLE approval_votes ADD aliases text[] NOT NULL DEFAULT '{}';

-- The session that made the token, directly or through other tokens.
ALTER TABLE tokens ADD sign_in bytea;
ALTER TABLE bootstrap_tokens ADD sign_in bytea;
CREATE INDEX tokens_by_sign_in ON tokens (sign_in) WHERE sign_in IS NOT NULL;
CREATE INDEX bootstrap_tokens_by_sign_in ON bootstrap_tokens (sign_in) WHERE sign_in IS NOT NULL;

-- When a session ends: 0 if it is gone, and NULL for NULL. The lock makes sure that a sign-out either sees the token
-- that is being made or comes before it.
CREATE FUNCTION sign_in_end(secret bytea) RETURNS bigint LANGUAGE sql STRICT AS $$
    SELECT coalesce((SELECT expires_at FROM sessions WHERE secret_hash = secret AND kind = 'cookie' FOR SHARE), 0)
$$;
CALL cross_org_function('sign_in_end(bytea)');

CREATE FUNCTION end_tokens_of_sign_in() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Even an update of no rows would make every gateway forget its callers.
    IF EXISTS (SELECT FROM tokens WHERE sign_in = OLD.secret_hash AND expires_at > now_ms()) THEN
        UPDATE tokens SET expires_at = now_ms() WHERE sign_in = OLD.secret_hash AND expires_at > now_ms();
    END IF;
    UPDATE bootstrap_tokens SET expires_at = now_ms() WHERE sign_in = OLD.secret_hash AND expires_at > now_ms();
    RETURN NULL;
END $$;
CREATE TRIGGER ended AFTER DELETE ON sessions FOR EACH ROW WHEN (OLD.kind = 'cookie')
    EXECUTE FUNCTION end_tokens_of_sign_in();
CALL cross_org_function('end_tokens_of_sign_in()');

SET LOCAL ROLE capgate_definer;
DROP FUNCTION token_roles(bytea);
SET LOCAL ROLE capgate_owner;

-- What the holder of this secret may do. A role in the system org comes back once for every org, after any
-- role held in that org itself.
CREATE FUNCTION token_roles(secret bytea)
    RETURNS TABLE (org text, role text, id text, person text, expires_at bigint, revoked boolean, aliases text[],
                   sign_in bytea) LANGUAGE sql AS $$
    SELECT orgs.org, t.role, t.id, t.person, t.expires_at,
           EXISTS (SELECT FROM revocations r WHERE r.org IN (t.org, 'system') AND kind = 'token' AND subject = t.id),
           t.aliases, t.sign_in
    FROM tokens t JOIN orgs ON t.org IN (orgs.org, 'system')
    WHERE t.secret_hash = secret
    ORDER BY orgs.org COLLATE "C", t.org = 'system'
$$;
CALL cross_org_function('token_roles(bytea)');
