# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="a"}', values: 1x30}
      - {series: 'up{job="other",instance="c"}', values: 0x30}
      - {series: 'picket_ready{job="picket",instance="a"}', values: 1x30}
      - {series: 'etcd_server_has_leader{job="picket",instance="a"}', values: 1x30}
      - {series: 'picket_bucket_requests_total{job="picket",instance="a",kind="PUT"}', values: 0+100x30}
      - {series: 'picket_bucket_request_errors_total{job="picket",instance="a",kind="PUT"}', values: 0+1x30}
      - {series: 'picket_bucket_lag_seconds{job="picket",instance="a",cell="1"}', values: 0.5x30}
      - {series: 'picket_clock_offset_seconds{job="picket",instance="a"}', values: 0.01x30}
      - {series: 'picket_logins_refused_total{job="picket",instance="a"}', values: 0+1x30}
      - {series: 'picket_fences_total{job="picket",instance="a"}', values: 3x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 25m, exp_samples: []}

  - name: a restart raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="a"}', values: 1 1 0 1 1}
      - {series: 'up{job="picket",instance="b"}', values: 1x4}
      - {series: 'picket_ready{job="picket",instance="a"}', values: 1 1 stale 0 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 3m, exp_samples: []}

  - name: a node is killed
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="a"}', values: 1 1 0x12}
      - {series: 'up{job="picket",instance="b"}', values: 1x14}
      - {series: 'picket_primaries_deposed_total{job="picket",instance="b"}', values: 0 0 1x12}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="PicketNodeDeposed"}', value: 1}]}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="PicketNodeDown"}', value: 1}]}

  - name: every node is down
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="a"}', values: 0x2}
      - {series: 'up{job="picket",instance="b"}', values: 0x2}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="PicketAllNodesDown"}', value: 1}]}

  - name: one node is cut off
    interval: 1m
    input_series:
      - {series: 'picket_ready{job="picket",instance="a"}', values: 0x5}
      - {series: 'etcd_server_has_leader{job="picket",instance="a"}', values: 0x5}
      - {series: 'picket_ready{job="picket",instance="b"}', values: 1x5}
      - {series: 'etcd_server_has_leader{job="picket",instance="b"}', values: 1x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="PicketNodeUnready"}', value: 1}]}

  - name: the bucket is away
    interval: 1m
    input_series:
      - {series: 'picket_ready{job="picket",instance="a"}', values: 0x12}
      - {series: 'etcd_server_has_leader{job="picket",instance="a"}', values: 0x12}
      - {series: 'picket_bucket_requests_total{job="picket",instance="a",kind="PUT"}', values: 0+10x12}
      - {series: 'picket_bucket_request_errors_total{job="picket",instance="a",kind="PUT"}', values: 0+10x12}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="PicketCellsOutOfService"}', value: 1}]}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="PicketCellsOutOfService"}', value: 1}, {labels: '{alertname="PicketNodeUnready"}', value: 1}, {labels: '{alertname="PicketBucketErrors"}', value: 1}]}

  - name: replicas are missing
    interval: 1m
    input_series:
      - {series: 'picket_cells_waiting{job="picket",instance="a"}', values: 2x3}
      - {series: 'picket_oldest_stage_seconds{job="picket",instance="a"}', values: 0+60x3}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="PicketCellsWaitForReplicas"}', value: 1}]}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="PicketCellsWaitForReplicas"}', value: 1}, {labels: '{alertname="PicketTransactionInDoubt"}', value: 1}]}

  - name: the bucket is slow
    interval: 1m
    input_series:
      - {series: 'picket_bucket_request_duration_seconds_bucket{job="picket",instance="a",kind="PUT",le="1.024"}', values: 0+5x15}
      - {series: 'picket_bucket_request_duration_seconds_bucket{job="picket",instance="a",kind="PUT",le="4.096"}', values: 0+10x15}
      - {series: 'picket_bucket_request_duration_seconds_bucket{job="picket",instance="a",kind="PUT",le="+Inf"}', values: 0+10x15}
      - {series: 'picket_bucket_lag_seconds{job="picket",instance="a",cell="1"}', values: 4.5x15}
      - {series: 'etcd_server_proposals_failed_total{job="picket",instance="a"}', values: 0+10x15}
      - {series: 'picket_commit_duration_seconds_count{job="picket",instance="a",outcome="committed"}', values: 0+100x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="PicketBucketBehind"}', value: 1}]}
      - {expr: *firing, eval_time: 14m, exp_samples: [{labels: '{alertname="PicketBucketBehind"}', value: 1}, {labels: '{alertname="PicketBucketSlow"}', value: 1}, {labels: '{alertname="PicketCommitsFail"}', value: 1}]}

  - name: a node was paused, and its clock is behind
    interval: 1m
    input_series:
      - {series: 'picket_fences_total{job="picket",instance="a"}', values: 0 1x7}
      - {series: 'picket_clock_offset_seconds{job="picket",instance="a"}', values: -0.2x8}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="PicketWriterFenced"}', value: 1}]}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="PicketWriterFenced"}', value: 1}, {labels: '{alertname="PicketClockAstray"}', value: 1}]}

  - name: someone guesses
    interval: 1m
    input_series:
      - {series: 'picket_logins_refused_total{job="picket",instance="a"}', values: 0+30x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: [{labels: '{alertname="PicketLoginsRefused"}', value: 1}]}

  - name: a certificate comes within two weeks of its end
    interval: 1m
    input_series:
      - {series: 'picket_certificate_expiry_timestamp_seconds{job="picket",instance="a"}', values: 1213200x150}
    promql_expr_test:
      - {expr: *firing, eval_time: 90m, exp_samples: []}
      - {expr: *firing, eval_time: 130m, exp_samples: [{labels: '{alertname="PicketCertificateRunsOut"}', value: 1}]}
