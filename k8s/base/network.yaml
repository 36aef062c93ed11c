# Nothing gets in unless a server's own policy admits it, and nothing but DNS leaves the namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector: {}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
# One DNS name for all replicas of all services, by which Prometheus finds them.
apiVersion: v1
kind: Service
metadata: {name: services}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {role: service}
  ports:
    - {name: http, port: 9100}
