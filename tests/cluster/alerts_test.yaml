# For `promtool test rules`. Each alert fires in its trouble, and is silent in a like case that is fine.
rule_files: [../../k8s/components/monitoring/alerts.yaml]
tests:
  - name: a sample fails and is retried
    interval: 1m
    input_series:
      - {series: 'plaquemap_samples{state="failed",instance="a"}', values: 0x4 2x14 0x10}
      - {series: 'plaquemap_samples{state="failed",instance="b"}', values: 0x4 2x14 0x10}
    alert_rule_test:
      - {alertname: SampleFailed, eval_time: 4m}
      - alertname: SampleFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Failed samples: 2. `plaquemap status` says why."}
      - {alertname: SampleFailed, eval_time: 25m}

  - name: retries are fine, a dead letter is not
    interval: 1m
    input_series:
      - {series: 'plaquemap_failures_total{stage="stats",reason="error"}', values: 0+1x60}
      - {series: 'plaquemap_failures_total{stage="coordinator",reason="dead_letter"}', values: 0x9 1x50}
    alert_rule_test:
      - {alertname: DeadLetter, eval_time: 9m}
      - alertname: DeadLetter
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A message was given up. It is kept in the results, in .plaquemap/dead-letters/.
      - {alertname: DeadLetter, eval_time: 50m}

  - name: one crash and many
    interval: 1m
    input_series:
      - {series: 'plaquemap_failures_total{stage="detect",reason="crash"}', values: 0x30 1x10}
      - {series: 'plaquemap_failures_total{stage="register",reason="crash"}', values: 0x30 1 2 3x8}
    alert_rule_test:
      - alertname: TasksCrashing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, stage: register}
            exp_annotations:
              summary: Tasks of register keep crashing. Its memory limit may be too low.

  - name: a short pause, and a long one in which the service keeps trying
    interval: 1m
    input_series:
      - {series: 'plaquemap_paused{stage="ingest"}', values: 0x6 1x3 0x5}
      - {series: 'plaquemap_paused{stage="detect"}', values: 1 1 1 0 1 1 1 1 0 1 1 1 1 1 1}
    alert_rule_test:
      - alertname: ServicePaused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, stage: detect}
            exp_annotations: {summary: detect cannot reach the store or Triton. Its log says which.}

  - name: the coordinator and ingest go away
    interval: 1m
    input_series:
      - {series: 'plaquemap_samples{state="done"}', values: 0x10 stale}
      - {series: 'plaquemap_busy{stage="ingest"}', values: 0x10 stale}
      - {series: 'plaquemap_busy{stage="detect"}', values: 0x30}
    alert_rule_test:
      - {alertname: NoCoordinator, eval_time: 12m}
      - {alertname: InboxNotWatched, eval_time: 12m}
      - alertname: NoCoordinator
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No coordinator is at work, so no sample gets any further."}
      - alertname: InboxNotWatched
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, stage: ingest}
            exp_annotations:
              summary: No replica of ingest is running, so new samples go unnoticed.

  - name: queues that are served, scaled to nothing, only a delay, and unattended
    interval: 1m
    input_series:
      - {series: 'rabbitmq_detailed_queue_messages_ready{queue="plaquemap.detect"}', values: 60x20}
      - {series: 'rabbitmq_detailed_queue_consumers{queue="plaquemap.detect"}', values: 4x20}
      - {series: 'rabbitmq_detailed_queue_messages_ready{queue="plaquemap.stats"}', values: 0x20}
      - {series: 'rabbitmq_detailed_queue_consumers{queue="plaquemap.stats"}', values: 0x20}
      - {series: 'rabbitmq_detailed_queue_messages_ready{queue="plaquemap.delay.5000"}', values: 1x20}
      - {series: 'rabbitmq_detailed_queue_consumers{queue="plaquemap.delay.5000"}', values: 0x20}
      - {series: 'rabbitmq_detailed_queue_messages_ready{queue="plaquemap.register"}', values: 1x20}
      - {series: 'rabbitmq_detailed_queue_consumers{queue="plaquemap.register"}', values: 0x20}
    alert_rule_test:
      - alertname: QueueUnattended
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, queue: plaquemap.register}
            exp_annotations:
              summary: Nobody takes from plaquemap.register. Look for pending pods, and at KEDA.

  - name: idle, then working, then stuck
    interval: 1m
    input_series:
      - {series: 'plaquemap_samples{state="running"}', values: 0x180 1x400}
      - {series: 'plaquemap_task_seconds_count{stage="detect"}', values: 0x180 1+1x179 180x220}
    alert_rule_test:
      - {alertname: NoProgress, eval_time: 170m}
      - {alertname: NoProgress, eval_time: 450m}
      - alertname: NoProgress
        eval_time: 500m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Samples are running, but no task has finished for two hours."}

  - name: one server restarts, another stays down, and the disk fills
    interval: 1m
    input_series:
      - {series: 'up{job="rabbitmq"}', values: 1x7 0 0 0 1x30}
      - {series: 'up{job="triton"}', values: 0x40}
      - {series: minio_cluster_capacity_usable_total_bytes, values: 100x40}
      - {series: minio_cluster_capacity_usable_free_bytes, values: 50x19 5x20}
    alert_rule_test:
      - alertname: ServerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: triton}
            exp_annotations: {summary: triton does not answer. Work goes on when it is back.}
      - {alertname: StoreNearlyFull, eval_time: 19m}
      - alertname: StoreNearlyFull
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Under a tenth of MinIO's disk is free. Remove finished samples, or enlarge it.
