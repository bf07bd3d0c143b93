# Scrape each gateway's /metrics, on the people listener, as the job `capgate`.
groups:
  - name: capgate
    rules:
      - alert: CapgateGatewayDown
        expr: up{job="capgate"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: This gateway does not answer.
      - alert: CapgateNoWorkers
        expr: capgate_workers == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: This gateway has no worker, so it runs no sandbox. See capgate worker list.
      - alert: CapgateLedgerStalled
        expr: capgate_ledger_stalled_orgs > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: An org's ledger went back or was edited, and is no longer signed. See capgate ledger checkpoint.
      - alert: CapgateLedgerBehind
        expr: capgate_ledger_backlog_events > 10000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Events are recorded faster than they are signed.
      - alert: CapgateServerErrors
        expr: >-
          sum by (instance) (rate(capgate_http_requests_total{code=~"5..", route!="/readyz"}[5m]))
          / sum by (instance) (rate(capgate_http_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of this gateway's replies are server errors. Check the database first.
      - alert: CapgateOpsWaiting
        expr: capgate_sandbox_ops{state="waiting"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Ops keep waiting for a place on a worker. Add workers, or raise --capacity.
      - alert: CapgateDatabaseBusy
        expr: capgate_database_waiting > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Requests keep waiting for a database connection. See --database-connections.
      - alert: CapgateCertificateExpiring
        expr: capgate_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The gateway's certificate ends within two weeks. Run capgate authority again.
      - alert: CapgateConnectionRevoked
        expr: capgate_revoked_connections > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A vendor has revoked a connected account, so its tools fail. See capgate secret list.
