# As cpu, with the model in Triton on one NVIDIA GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plaquemap
resources: [../cpu]
components: [../../components/triton]
