apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [prometheus.yaml, grafana.yaml]
configMapGenerator:
  - name: prometheus
    files: [scraping.yaml, alerts.yaml]
  - name: grafana
    envs: [grafana.env]
  - name: grafana-files
    files: [datasource.yaml, dashboards.yaml, dashboard.json]
