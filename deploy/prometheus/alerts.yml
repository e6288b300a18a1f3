# Alerts for Picket. They take each database's nodes to be one job, with "picket" in its name.
groups:
  - name: picket
    rules:
      - alert: PicketNodeDeposed
        expr: sum by (job) (increase(picket_primaries_deposed_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A node of {{ $labels.job }} has died, hung or been cut off, and others have taken its cells.
          description: The status page names it. A node that is stopped with SIGTERM does not raise this.

      - alert: PicketNodeDown
        expr: up{job=~".*picket.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: Start it again. One node is enough to serve, unless the cluster runs with --replicas.

      - alert: PicketAllNodesDown
        expr: max by (job) (up{job=~".*picket.*"}) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} answers.
          description: Start any node on the same store. With --replicas, start them on the cache directories that they had.

      - alert: PicketNodeUnready
        expr: picket_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, and serves no client."
          description: Its /readyz says why. Look at its way to the bucket, its clock and its cache disk.

      - alert: PicketCellsOutOfService
        expr: max by (job) (etcd_server_has_leader and picket_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} can reach all of the keys.
          description: /health and the status page name the cells, and say what they wait for.

      - alert: PicketCellsWaitForReplicas
        expr: max by (job) (picket_cells_waiting) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Cells of {{ $labels.job }} cannot open, since too few of their replicas are in reach.
          description: Bring back the nodes with their cache directories. If those are lost for good, see picket accept-loss.

      - alert: PicketBucketErrors
        expr: |
          sum by (job, instance) (rate(picket_bucket_request_errors_total[5m]))
            / sum by (job, instance) (rate(picket_bucket_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bucket fails {{ $value | humanizePercentage }} of the requests of {{ $labels.instance }}.
          description: The node's log has the errors. Look at its credentials, and at the provider's status.

      - alert: PicketBucketSlow
        expr: histogram_quantile(0.9, sum by (job, instance, le) (rate(picket_bucket_request_duration_seconds_bucket{kind="PUT"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One in ten of the PUTs of {{ $labels.instance }} takes over a second.
          description: Without --replicas, each commit waits for one.

      - alert: PicketBucketBehind
        expr: max by (job, instance) (picket_bucket_lag_seconds) > 4
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The bucket lacks the last {{ $value | humanizeDuration }} of the commits of {{ $labels.instance }}.
          description: Only the replicas have those. At --max-lag, writes wait.

      - alert: PicketCommitsFail
        expr: |
          sum by (job) (rate(etcd_server_proposals_failed_total[5m]))
            / sum by (job) (rate(picket_commit_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the commits of {{ $labels.job }} end with no known outcome."
          description: Their clients give up before the bucket or a cell's writer has answered.

      - alert: PicketTransactionInDoubt
        expr: picket_oldest_stage_seconds > 60
        labels: {severity: warning}
        annotations:
          summary: A transaction has held keys on {{ $labels.instance }} for {{ $value | humanizeDuration }}.
          description: picket status lists it. It ends once the cell that decides it is back.

      - alert: PicketWriterFenced
        expr: increase(picket_fences_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} wrote to a cell that another had taken."
          description: The write was refused, and nothing is lost. The node was paused or cut off for longer than its lease.

      - alert: PicketClockAstray
        expr: abs(picket_clock_offset_seconds) > 0.125
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from the others'.
          description: At --max-offset, 250 ms by default, it leaves the cluster. Look at its time service.

      - alert: PicketCertificateRunsOut
        expr: picket_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left.
          description: Replace the files of --cert-file and --key-file, or clients will refuse the node. It needs no restart.

      - alert: PicketLoginsRefused
        expr: sum by (job) (increase(picket_logins_refused_total[10m])) > 50
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refuses many passwords."
          description: The nodes' logs have the names and addresses. A client has an old password, or someone is guessing.
