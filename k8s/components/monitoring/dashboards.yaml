apiVersion: 1
providers:
  - name: plaquemap
    options: {path: /etc/grafana/dashboards}
