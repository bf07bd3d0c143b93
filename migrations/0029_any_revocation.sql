-- Has a row if anything is revoked that could concern the transaction's org. Every change to a run asks whether it is
-- revoked, and looking here first spares most of them the call of revocation_of(). It reads as its owner, so that it sees
-- the system org's revocations too, and it has no column.
CREATE VIEW any_revocation AS SELECT FROM revocations WHERE org IN (current_org(), 'system');
GRANT SELECT ON any_revocation TO capgate_gateway;
ALTER VIEW any_revocation OWNER TO capgate_definer;
