# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - interval: 1m  # a busy fleet, with a drained host, failing tests and a short restart
    input_series:
      - {series: 'up{job="relgate", instance="a"}', values: 1+0x57 0 1 1}
      - {series: 'relgate_server_scheduler_lag_seconds{instance="a"}', values: 2+0x60}
      - {series: 'relgate_server_broker_up{instance="a"}', values: 1+0x60}
      - {series: 'relgate_server_data_free_bytes{instance="a"}', values: 11+0x60}
      - {series: 'relgate_server_data_size_bytes{instance="a"}', values: 100+0x60}
      - {series: 'relgate_stale_green_statuses{instance="a"}', values: 0+0x55 1+0x4}
      - {series: 'relgate_host_state{host="h", state="drained"}', values: 1+0x60}
      - {series: 'relgate_host_state{host="h", state="silent"}', values: 0+0x60}
      - {series: 'relgate_gpus{host="h", model="gfx942", state="busy"}', values: 8+0x60}
      - {series: 'relgate_gpus{host="h", model="gfx942", state="benched"}', values: 0+0x60}
      - {series: 'relgate_outcomes_total{host="h", blame="candidate"}', values: 0+5x60}
      - {series: 'relgate_outcomes_total{host="h", blame="host"}', values: 40+0x30 41+0x29}
      - {series: relgate_jobs_without_host, values: 0+0x60}
      - {series: relgate_queue_oldest_seconds, values: 0+60x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 58m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 60m, exp_samples: []}

  - interval: 1m  # everything is wrong, and two servers say so
    input_series:
      - {series: 'up{job="relgate", instance="c"}', values: 0+0x60}
      - {series: 'relgate_server_scheduler_lag_seconds{instance="a"}', values: 0+60x60}
      - {series: 'relgate_server_broker_up{instance="a"}', values: 0+0x60}
      - {series: 'relgate_server_broker_up{instance="b"}', values: 1+0x60}
      - {series: 'relgate_server_data_free_bytes{instance="a"}', values: 9+0x60}
      - {series: 'relgate_server_data_size_bytes{instance="a"}', values: 100+0x60}
      - {series: 'relgate_stale_green_statuses{instance="a"}', values: 1+0x60}
      - {series: 'relgate_host_state{instance="a", host="h", state="silent"}', values: 1+0x60}
      - {series: 'relgate_host_state{instance="b", host="h", state="silent"}', values: 1+0x60}
      - {series: 'relgate_gpus{instance="a", host="h", model="gfx942", state="benched"}', values: 1+0x60}
      - {series: 'relgate_gpus{instance="b", host="h", model="gfx942", state="benched"}', values: 1+0x60}
      - {series: 'relgate_outcomes_total{host="h", blame="host"}', values: 1+0x30 4+0x29}
      - {series: relgate_jobs_without_host, values: 2+0x60}
      - {series: relgate_queue_oldest_seconds, values: 14000+60x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="RelgateDown"}', value: 1}
          - {labels: '{alertname="RelgateSchedulerStalled"}', value: 1}
          - {labels: '{alertname="RelgateStaleGreen"}', value: 1}
          - {labels: '{alertname="RelgateDiskFilling"}', value: 1}
          - {labels: '{alertname="RelgateBrokerDown"}', value: 1}
          - {labels: '{alertname="RelgateHostDown"}', value: 1}
          - {labels: '{alertname="RelgateGpuBenched"}', value: 1}
          - {labels: '{alertname="RelgateHostErrsOften"}', value: 1}
          - {labels: '{alertname="RelgateNoHostForJobs"}', value: 1}
          - {labels: '{alertname="RelgateQueueSlow"}', value: 1}
    alert_rule_test:
      - alertname: RelgateHostDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, host: h, state: silent}
            exp_annotations: {summary: "h is silent; `relgate hosts` says why."}

  - interval: 1m  # the server is not scraped at all
    input_series:
      - {series: 'up{job="other"}', values: 1+0x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="RelgateDown"}', value: 1}]
