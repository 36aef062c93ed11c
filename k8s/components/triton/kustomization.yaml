apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [triton.yaml]
configMapGenerator:
  - name: plaquemap
    behavior: merge
    literals: ["PLAQUEMAP_TRITON_URL=triton:8001"]
