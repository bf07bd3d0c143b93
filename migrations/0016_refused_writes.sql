-- How often a vendor has refused a keyed write with this input. Each refusal gives the next try a new {call.id}.
CREATE TABLE refused_writes (
    org text NOT NULL REFERENCES orgs,
    tool text NOT NULL,
    input_hash bytea NOT NULL CHECK (length(input_hash) = 32),
    times bigint NOT NULL DEFAULT 1,
    PRIMARY KEY (org, tool, input_hash)
);
CALL tenant_table('refused_writes', 'SELECT, INSERT, UPDATE (times)');
