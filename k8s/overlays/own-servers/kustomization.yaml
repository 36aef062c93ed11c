# Only the services. Copy this folder, and put in your own addresses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: plaquemap
resources: [../../base, network.yaml]
components: [../../components/keda]
configMapGenerator:
  - name: plaquemap
    behavior: merge
    literals:
      - AWS_ENDPOINT_URL=https://s3.example.org
      - PLAQUEMAP_INBOX=s3://imaging-inbox
      - PLAQUEMAP_RESULTS=s3://imaging-results
      # Leave this out to run the model in detect.
      - PLAQUEMAP_TRITON_URL=triton.example.org:8001
