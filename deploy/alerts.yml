# Prometheus alert rules for Parley. Name this file under rule_files, and scrape Parley as the job "parley".
groups:
  - name: parley
    rules:
      - alert: ParleyDown
        expr: up{job="parley"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Parley does not answer on {{ $labels.instance }}, or refuses the scraper's token.

      - alert: ParleyDatabaseOutOfPlace
        expr: parley_database_ok == 0
        labels: { severity: critical }
        annotations:
          summary: Parley's database was deleted or replaced, or cannot be read. Run `parley status` before stopping it.

      - alert: ParleyDiskNearlyFull
        expr: parley_disk_free_bytes < 200 * 1024 * 1024
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Parley's disk has {{ $value | humanize1024 }}B free. No message is accepted once it is full.

      - alert: ParleyConnectorDown
        expr: parley_connector_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The connector {{ $labels.connector }} cannot receive. `parley status` says why.

      - alert: ParleyRepliesStuck
        expr: parley_outbox_stuck_seconds > 300
        labels: { severity: critical }
        annotations:
          summary: A reply of {{ $labels.connector }} has waited {{ $value | humanizeDuration }} ({{ $labels.cause }}).

      - alert: ParleyModelFailing
        expr: parley_model_failing_seconds > 300 and ignoring (cause) parley_model_failed_calls >= 3
        labels: { severity: critical }
        annotations:
          summary: Every call to the model {{ $labels.model }} has failed for {{ $value | humanizeDuration }} ({{ $labels.cause }}).

      - alert: ParleyTurnsFailing
        expr: >-
          sum by (job, instance) (rate(parley_turns_total{status="failed"}[15m]))
          / sum by (job, instance) (rate(parley_turns_total[15m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of Parley's turns fail."

      - alert: ParleyQueueLong
        expr: parley_queue_depth > 50
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} messages wait for their turn."
