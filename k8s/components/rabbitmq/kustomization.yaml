apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rabbitmq.yaml]
configMapGenerator:
  - name: rabbitmq
    files: [plaquemap.conf]
