-- This is what makes a bootstrap token single-use. With the org first, a plan that was made while the org had few
-- runners could take this index to find a runner by its id, and then read them all.
ALTER TABLE runners DROP CONSTRAINT runners_org_token_id_key, ADD UNIQUE (token_id, org);
