# For "promtool test rules": a healthy worker fires nothing, and a sick one fires everything.
rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="vetoline"}', values: 1x30}
      - {series: 'vetoline_freezes{job="vetoline"}', values: 0x30}
      - {series: 'vetoline_open_alerts{job="vetoline",kind="judge_cap"}', values: 0x30}
      - {series: 'vetoline_monitor_watched_timestamp_seconds{job="vetoline"}', values: 0+60x30}
      - {series: 'vetoline_kafka_up{job="vetoline"}', values: 1x30}
      - {series: 'vetoline_progress_age_seconds{job="vetoline",role="checks"}', values: 1x30}
      - {series: 'vetoline_lag_records{job="vetoline",role="checks"}', values: 90000-1000x30}
      - {series: 'vetoline_grades_total{job="vetoline",grader="a",status="pass"}', values: 0+99x30}
      - {series: 'vetoline_grades_total{job="vetoline",grader="a",status="error"}', values: 0+1x30}
      - {series: 'vetoline_dead_letters_total{job="vetoline"}', values: 3x30}
      - {series: 'vetoline_queue_age_seconds{job="vetoline",route="vetoes"}', values: 600x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - interval: 1m
    input_series:
      - {series: 'up{job="vetoline"}', values: 0x30}
      - {series: 'vetoline_freezes{job="vetoline"}', values: 1x30}
      - {series: 'vetoline_open_alerts{job="vetoline",kind="judge_cap"}', values: 1x30}
      - {series: 'vetoline_kafka_up{job="vetoline"}', values: 0x30}
      - {series: 'vetoline_progress_age_seconds{job="vetoline",role="checks"}', values: 0+60x30}
      - {series: 'vetoline_lag_records{job="vetoline",role="checks"}', values: 0+1000x30}
      - {series: 'vetoline_grades_total{job="vetoline",grader="a",status="pass"}', values: 0+9x30}
      - {series: 'vetoline_grades_total{job="vetoline",grader="a",status="error"}', values: 0+1x30}
      - {series: 'vetoline_dead_letters_total{job="vetoline"}', values: 0+1x30}
      - {series: 'vetoline_queue_age_seconds{job="vetoline",route="vetoes"}', values: 90000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="VetolineFrozen"}', value: 1}
          - {labels: '{alertname="VetolineAlertOpen"}', value: 1}
          - {labels: '{alertname="VetolineMonitorSilent"}', value: 1}
          - {labels: '{alertname="VetolineWorkerDown"}', value: 1}
          - {labels: '{alertname="VetolineBrokerAway"}', value: 1}
          - {labels: '{alertname="VetolineRoleStalled"}', value: 1}
          - {labels: '{alertname="VetolineLagGrowing"}', value: 1}
          - {labels: '{alertname="VetolineGraderErrors"}', value: 1}
          - {labels: '{alertname="VetolineDeadLetters"}', value: 1}
          - {labels: '{alertname="VetolineVetoUnanswered"}', value: 1}
