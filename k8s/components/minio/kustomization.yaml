apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [minio.yaml, set-up.yaml]
configMapGenerator:
  - name: minio
    envs: [settings.env, events.env]
  - name: minio-set-up
    files: [set-up.sh, services-policy.json, operator-policy.json]
