global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: plaquemap
    dns_sd_configs:
      - {names: [services], type: A, port: 9100}
  - job_name: triton
    dns_sd_configs:
      - {names: [triton-replicas], type: A, port: 8002}
  - job_name: rabbitmq
    # Only this path tells the queues apart.
    metrics_path: /metrics/detailed
    params:
      family: [queue_coarse_metrics, queue_consumer_count]
    static_configs:
      - targets: ["rabbitmq:15692"]
  - job_name: minio
    metrics_path: /minio/v2/metrics/cluster
    static_configs:
      - targets: ["minio:9000"]
