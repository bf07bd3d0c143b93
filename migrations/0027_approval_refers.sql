-- Whether what would happen lies partly outside the request: in a file, an artifact or a page. A list cannot show
-- that, so such an approval is never given in a batch. True unless the gateway that asked says otherwise.
ALTER TABLE approvals ADD refers boolean NOT NULL DEFAULT true;

-- For those that wait already, only the request's text can tell.
SET LOCAL ROLE capgate_definer;
UPDATE approvals a SET refers = false FROM ops o
WHERE a.state = 'pending' AND (o.org, o.run_id, o.id) = (a.org, a.run_id, a.op_id) AND o.op <> 'browser_step'
  AND NOT coalesce(a.names_files, o.op IN ('exec_argv', 'artifact_read') AND a.workspace_version > 0)
  AND NOT (o.op = 'artifact_write' AND position('"contentRef":' IN o.request) > 0)
  AND NOT (o.op = 'http_request' AND position('"requestRef":' IN o.request) > 0);
SET LOCAL ROLE capgate_owner;

ALTER TABLE approvals DROP names_files;
