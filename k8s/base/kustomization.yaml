apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plaquemap
resources:
  - namespace.yaml
  - services.yaml
  - network.yaml
configMapGenerator:
  - name: plaquemap
    envs: [settings.env]
patches:
  - path: every-service.yaml
    target: {kind: Deployment}
