-- What lets a runner recover from a sleep or a restart.

-- A runner's certificate that has ended may still be renewed, but for one key only. Not so one that was issued elsewhere
-- or by an earlier release: the revocation of a token may have passed over its holder.
ALTER TABLE certificates
    ADD renewable boolean NOT NULL DEFAULT false,
    ADD renewed_for bytea; -- the hash of the CSR with which it was last renewed
GRANT UPDATE (renewed_for) ON certificates TO capgate_gateway;

SET LOCAL ROLE capgate_definer;
DROP FUNCTION tokens_issued_by(text);
SET LOCAL ROLE capgate_owner;

-- As before, but a runner whose certificate has ended can come back, so it is revoked with its issuer too.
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
                          WHERE (r.org, r.token_id) = (t.org, t.id)
                            AND (c.expires_at > now_ms() OR c.renewable)));
END $$;
CALL cross_org_function('tokens_issued_by(text)');

-- The calls whose results their agents have not been given. A row is written before its op is sent, so the op may not
-- exist.
CREATE TABLE open_calls (
    org text NOT NULL,
    op_id text NOT NULL,
    run_id text NOT NULL,
    request_hash bytea NOT NULL,
    opened_at bigint NOT NULL DEFAULT now_ms(),
    -- The call that waits for the op, and its run: the op's own, until a repeat has joined it.
    call_id text NOT NULL,
    holder_run text NOT NULL,
    PRIMARY KEY (org, op_id),
    FOREIGN KEY (org, run_id) REFERENCES runs,
    FOREIGN KEY (org, holder_run) REFERENCES runs
);
CREATE INDEX open_calls_by_call ON open_calls (org, call_id);
CREATE INDEX open_calls_by_request ON open_calls (org, request_hash);
CREATE INDEX open_calls_by_run ON open_calls (org, run_id);
CREATE INDEX open_calls_by_age ON open_calls (org, opened_at);
CALL tenant_table('open_calls', 'SELECT, INSERT, UPDATE (run_id, call_id, holder_run), DELETE');

-- An erased request must leave no hash to guess it from.
CREATE FUNCTION erase_open_calls() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM open_calls WHERE org = NEW.org AND run_id = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER erased AFTER UPDATE OF contents_erased ON runs FOR EACH ROW WHEN (NEW.contents_erased)
    EXECUTE FUNCTION erase_open_calls();
