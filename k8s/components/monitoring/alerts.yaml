groups:
  - name: plaquemap
    rules:
      - alert: SampleFailed
        expr: max(plaquemap_samples{state="failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Failed samples: {{ $value }}. `plaquemap status` says why."
      - alert: DeadLetter
        expr: sum(increase(plaquemap_failures_total{reason="dead_letter"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A message was given up. It is kept in the results, in .plaquemap/dead-letters/.
      - alert: TasksCrashing
        expr: sum by (stage) (increase(plaquemap_failures_total{reason="crash"}[30m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Tasks of {{ $labels.stage }} keep crashing. Its memory limit may be too low."
      - alert: ServicePaused
        expr: max by (stage) (max_over_time(plaquemap_paused[2m])) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stage }} cannot reach the store or Triton. Its log says which."
      - alert: NoCoordinator
        expr: absent(plaquemap_samples)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is at work, so no sample gets any further.
      - alert: InboxNotWatched
        expr: absent(plaquemap_busy{stage="ingest"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of ingest is running, so new samples go unnoticed.
      - alert: QueueUnattended
        expr: >
          rabbitmq_detailed_queue_messages_ready{queue=~"plaquemap\\.[a-z]+"} > 0
          and rabbitmq_detailed_queue_consumers == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Nobody takes from {{ $labels.queue }}. Look for pending pods, and at KEDA."
      - alert: NoProgress
        expr: >
          max(plaquemap_samples{state="running"}) > 0
          unless sum(increase(plaquemap_task_seconds_count[10m])) > 0
        for: 2h
        labels: {severity: critical}
        annotations:
          summary: Samples are running, but no task has finished for two hours.
      - alert: ServerDown
        expr: up{job=~"rabbitmq|minio|triton"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} does not answer. Work goes on when it is back."
      - alert: StoreNearlyFull
        expr: >
          minio_cluster_capacity_usable_free_bytes / minio_cluster_capacity_usable_total_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Under a tenth of MinIO's disk is free. Remove finished samples, or enlarge it.
