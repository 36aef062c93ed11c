# Everything in one namespace. Each replica of detect runs the model itself, which on a CPU is
# cheaper than sending tiles to a server.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plaquemap
resources: [../../base]
components:
  - ../../components/rabbitmq
  - ../../components/minio
  - ../../components/monitoring
  - ../../components/keda
