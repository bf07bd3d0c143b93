-- The tokens of model calls. A chain is a run with all that started from it, at any remove, and is named by that run.

-- A run that has no row here is the first of its chain.
CREATE TABLE run_chains (
    org text NOT NULL,
    run_id text NOT NULL,
    first_run text NOT NULL,
    PRIMARY KEY (org, run_id),
    FOREIGN KEY (org, run_id) REFERENCES runs
);
CALL tenant_table('run_chains', 'SELECT, INSERT');
CREATE FUNCTION extend_chain() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO run_chains (org, run_id, first_run) VALUES (NEW.org, NEW.id,
        coalesce((SELECT first_run FROM run_chains WHERE org = NEW.org AND run_id = NEW.from_run), NEW.from_run));
    RETURN NULL;
END $$;
CREATE TRIGGER chained AFTER INSERT ON runs FOR EACH ROW WHEN (NEW.from_run IS NOT NULL) EXECUTE FUNCTION extend_chain();

-- The sum of what a chain's calls are charged. Whoever reserves holds this row's lock.
CREATE TABLE model_budgets (
    org text NOT NULL,
    first_run text NOT NULL,
    charged tally NOT NULL,
    PRIMARY KEY (org, first_run),
    FOREIGN KEY (org, first_run) REFERENCES runs
) WITH (fillfactor = 70);
CALL tenant_table('model_budgets', 'SELECT, INSERT, UPDATE (charged)');

-- A row commits before its call is sent, charged with its reservation. So a crash needs no repair.
CREATE TABLE model_calls (
    org text NOT NULL,
    run_id text NOT NULL,
    op_id text NOT NULL,
    first_run text NOT NULL,
    charged tally NOT NULL,
    settled boolean NOT NULL DEFAULT false,
    input_tokens tally NOT NULL DEFAULT 0,
    output_tokens tally NOT NULL DEFAULT 0,
    PRIMARY KEY (org, run_id, op_id),
    FOREIGN KEY (org, run_id, op_id) REFERENCES ops
);
CREATE INDEX model_calls_unsettled ON model_calls (org, first_run) WHERE NOT settled;
CALL tenant_table('model_calls', 'SELECT, INSERT, UPDATE (charged, settled, input_tokens, output_tokens)');
