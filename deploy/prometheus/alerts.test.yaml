# Each alert fires for instance a, and not for b.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="capgate",instance="a"}', values: 0x60 }
      - { series: 'up{job="capgate",instance="b"}', values: 1x60 }
    alert_rule_test:
      - alertname: CapgateGatewayDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { job: capgate, instance: a, severity: critical }
            exp_annotations:
              summary: This gateway does not answer.
  - interval: 1m
    input_series:
      - { series: 'capgate_workers{instance="a"}', values: 0x60 }
      - { series: 'capgate_workers{instance="b"}', values: 2x60 }
    alert_rule_test:
      - alertname: CapgateNoWorkers
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: This gateway has no worker, so it runs no sandbox. See capgate worker list.
  - interval: 1m
    input_series:
      - { series: 'capgate_ledger_stalled_orgs{instance="a"}', values: 1x60 }
      - { series: 'capgate_ledger_stalled_orgs{instance="b"}', values: 0x60 }
    alert_rule_test:
      - alertname: CapgateLedgerStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: An org's ledger went back or was edited, and is no longer signed. See capgate ledger checkpoint.
  - interval: 1m
    input_series:
      - { series: 'capgate_ledger_backlog_events{instance="a"}', values: 20000x60 }
      - { series: 'capgate_ledger_backlog_events{instance="b"}', values: 50x60 }
    alert_rule_test:
      - alertname: CapgateLedgerBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: Events are recorded faster than they are signed.
  - interval: 1m
    input_series:
      - { series: 'capgate_http_requests_total{instance="a",code="503"}', values: 0+10x60 }
      - { series: 'capgate_http_requests_total{instance="a",code="200"}', values: 0+90x60 }
      - { series: 'capgate_http_requests_total{instance="b",code="503"}', values: 0+1x60 }
      - { series: 'capgate_http_requests_total{instance="b",code="200"}', values: 0+99x60 }
    alert_rule_test:
      - alertname: CapgateServerErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations:
              summary: Over 5% of this gateway's replies are server errors. Check the database first.
  - interval: 1m
    input_series:
      - { series: 'capgate_sandbox_ops{instance="a",state="waiting"}', values: 3x60 }
      - { series: 'capgate_sandbox_ops{instance="b",state="running"}', values: 3x60 }
    alert_rule_test:
      - alertname: CapgateOpsWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, state: waiting, severity: warning }
            exp_annotations:
              summary: Ops keep waiting for a place on a worker. Add workers, or raise --capacity.
  - interval: 1m
    input_series:
      - { series: 'capgate_database_waiting{instance="a"}', values: 4x60 }
      - { series: 'capgate_database_waiting{instance="b"}', values: 0x60 }
    alert_rule_test:
      - alertname: CapgateDatabaseBusy
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: Requests keep waiting for a database connection. See --database-connections.
  - interval: 1m
    input_series:
      - { series: 'capgate_certificate_expiry_timestamp_seconds{instance="a"}', values: 86400x60 }
      - { series: 'capgate_certificate_expiry_timestamp_seconds{instance="b"}', values: 7776000x60 }
    alert_rule_test:
      - alertname: CapgateCertificateExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: The gateway's certificate ends within two weeks. Run capgate authority again.
  - interval: 1m
    input_series:
      - { series: 'capgate_revoked_connections{instance="a"}', values: 1x60 }
      - { series: 'capgate_revoked_connections{instance="b"}', values: 1x10 0x50 }
    alert_rule_test:
      - alertname: CapgateConnectionRevoked
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              summary: A vendor has revoked a connected account, so its tools fail. See capgate secret list.
