apiVersion: apps/v1
kind: Deployment
metadata: {name: triton}
spec:
  # There may be no second GPU to start a new pod on. Detection pauses meanwhile.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: triton}
  template:
    metadata:
      labels: {app: triton}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: triton
          image: nvcr.io/nvidia/tritonserver:25.08-py3
          args:
            - tritonserver
            - --model-repository=/models
            - --model-control-mode=poll
            - --repository-poll-secs=5
            # One damaged model must not take the others with it.
            - --exit-on-error=false
            - --strict-readiness=false
          env:
            - {name: HOME, value: /tmp}
          startupProbe:
            httpGet: {path: /v2/health/live, port: 8000}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /v2/health/live, port: 8000}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: 8000}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 4, memory: 8Gi}
            limits: {cpu: 8, memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
        - name: models
          image: plaquemap-detect
          args: [triton-models, --out, /models, --backend, onnxruntime, --follow]
          envFrom:
            - configMapRef: {name: plaquemap}
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: plaquemap, key: SERVICES_ACCESS_KEY}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: plaquemap, key: SERVICES_SECRET_KEY}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {cpu: 1, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: models, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
# Each block opens a connection of its own, so several replicas share the work.
apiVersion: v1
kind: Service
metadata: {name: triton}
spec:
  selector: {app: triton}
  ports:
    - {name: grpc, port: 8001}
---
apiVersion: v1
kind: Service
metadata: {name: triton-replicas}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: triton}
  ports:
    - {name: metrics, port: 8002}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: triton}
spec:
  podSelector:
    matchLabels: {app: triton}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: detect}}
      ports: [{port: 8001}]
