# Prometheus alert rules for workers that are scraped as the job "vetoline".
groups:
  - name: vetoline
    rules:
      - alert: VetolineFrozen
        expr: max by (job) (vetoline_freezes) > 0
        labels: {severity: critical}
        annotations:
          summary: The gate is frozen.
          description: '"vetoline gate" says why, and "vetoline unfreeze" lifts it.'

      - alert: VetolineAlertOpen
        expr: max by (job, kind) (vetoline_open_alerts) > 0
        labels: {severity: warning}
        annotations:
          summary: The monitor's alert {{ $labels.kind }} is open.
          description: '"vetoline tail alerts --from-start" shows it, with its cases.'

      # The monitor cannot report its own absence.
      - alert: VetolineMonitorSilent
        expr: >-
          time() - max by (job) (vetoline_monitor_watched_timestamp_seconds) > 120
          or absent(vetoline_monitor_watched_timestamp_seconds{job="vetoline"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No monitor is up to date, so nothing watches the graders.

      - alert: VetolineWorkerDown
        expr: up{job="vetoline"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The worker {{ $labels.instance }} does not answer.

      - alert: VetolineBrokerAway
        expr: vetoline_kafka_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The worker {{ $labels.instance }} cannot reach Kafka.

      - alert: VetolineRoleStalled
        expr: vetoline_progress_age_seconds > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The role {{ $labels.role }} has work waiting, and finishes none.

      - alert: VetolineLagGrowing
        expr: >-
          sum by (job, role) (vetoline_lag_records >= 0) > 10000
          and sum by (job, role) (deriv((vetoline_lag_records >= 0)[10m:15s])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The role {{ $labels.role }} is falling behind. Add workers.

      - alert: VetolineGraderErrors
        expr: >-
          sum by (job, grader) (rate(vetoline_grades_total{status="error"}[15m]))
          / sum by (job, grader) (rate(vetoline_grades_total{status!="skipped"}[15m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The grader {{ $labels.grader }} errs on more than 5% of its cases.

      - alert: VetolineDeadLetters
        expr: sum by (job) (increase(vetoline_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some records could not be used.
          description: '"vetoline tail dead-letters --from-start" says why.'

      - alert: VetolineVetoUnanswered
        expr: max by (job) (vetoline_queue_age_seconds{route="vetoes"}) > 86400
        labels: {severity: warning}
        annotations:
          summary: A veto has waited more than a day for a person.
