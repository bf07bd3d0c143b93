-- The orders in which lists are paged. Manifests get no index of their own: on a young table the planner would
-- take it for the foreign key of every new run.

CREATE INDEX tokens_in_order ON tokens (org, created_at, id);
CREATE INDEX revocations_in_order ON revocations (org, revoked_at, kind, subject);
CREATE INDEX legal_holds_in_order ON legal_holds (org, placed_at, id);
CREATE INDEX builds_in_order ON builds (org, created_at);
