-- The person who has asked for a session to be closed. Its worker is told with each heartbeat until the row goes.
ALTER TABLE browser_sessions ADD closed_by text;
GRANT UPDATE (closed_by) ON browser_sessions TO capgate_gateway;
