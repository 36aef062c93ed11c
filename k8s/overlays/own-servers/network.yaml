apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: own-servers}
spec:
  podSelector:
    matchLabels: {role: service}
  policyTypes: [Ingress, Egress]
  egress:
    # Where your RabbitMQ, S3 and Triton are.
    - to:
        - ipBlock: {cidr: 192.0.2.0/24}
  ingress:
    # Where your Prometheus is.
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 9100}]
