-- What lets people follow a run: how its ops ended, their output across a cut, and search in any letter case.

-- An op that was carried out has the status 'ok', whatever its program or its vendor then said.
ALTER TABLE ops
    ADD exit_code bigint NOT NULL DEFAULT 0,
    ADD http_status bigint NOT NULL DEFAULT 0; -- 0 if nobody answered
GRANT UPDATE (exit_code, http_status) ON ops TO capgate_gateway;

-- For the ops that have ended already, the ledger knows. Only what was not a plain success is worth a write.
SET LOCAL ROLE capgate_definer;
UPDATE ops SET exit_code = coalesce(said.exit_code, 0), http_status = coalesce(said.http_status, 0)
FROM (
    SELECT org, run_id, op_id,
           substring(encode(body, 'escape') FROM '"exitCode":([0-9]+)')::bigint AS exit_code,
           substring(encode(body, 'escape') FROM '"httpStatus":([0-9]+)')::bigint AS http_status
    FROM (SELECT org, type, run_id, op_id, body FROM events
          UNION ALL SELECT org, type, run_id, op_id, body FROM pending_events) recorded
    WHERE type IN ('sandbox.exec.finished', 'tool.finished')
) said
WHERE (ops.org, ops.run_id, ops.id) = (said.org, said.run_id, said.op_id)
  AND (said.exit_code <> 0 OR said.http_status >= 300);
SET LOCAL ROLE capgate_owner;

CREATE INDEX ops_troubled ON ops (org, run_id, number)
    WHERE status IN ('denied', 'failed', 'timeout') OR exit_code <> 0 OR http_status >= 400;

-- A worker numbers the pieces of an attempt's live output, so that it can send one again.
ALTER TABLE live_output ADD attempt bigint NOT NULL DEFAULT 0, ADD piece bigint NOT NULL DEFAULT 0;

-- Text in one case and one spelling, whatever the database's own locale. Going down and then up also joins
-- ß with ss and ς with σ; the dot that Turkish İ leaves behind is dropped.
CREATE FUNCTION folded(given text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN CASE
    WHEN octet_length(given) = length(given) THEN upper(given COLLATE "C")
    ELSE normalize(replace(upper(lower(normalize(given, NFKC) COLLATE "und-x-icu")), U&'I\0307', 'I'), NFKC)
         COLLATE "C"
END;
