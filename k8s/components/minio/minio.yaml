apiVersion: apps/v1
kind: StatefulSet
metadata: {name: minio}
spec:
  serviceName: minio
  selector:
    matchLabels: {app: minio}
  template:
    metadata:
      labels: {app: minio}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Or every start would walk through millions of chunks.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: minio
          image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
          args: [server, /data/objects]
          envFrom:
            - configMapRef: {name: minio}
          env:
            - {name: HOME, value: /tmp}
            - {name: MINIO_NOTIFY_AMQP_QUEUE_DIR_PRIMARY, value: /data/events}
            - name: MINIO_NOTIFY_AMQP_URL_PRIMARY
              valueFrom:
                secretKeyRef: {name: plaquemap, key: BUS_URL}
            - name: MINIO_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: plaquemap, key: MINIO_ROOT_PASSWORD}
          readinessProbe:
            httpGet: {path: /minio/health/cluster, port: 9000}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /minio/health/live, port: 9000}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {cpu: 8, memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 500Gi}
---
apiVersion: v1
kind: Service
metadata: {name: minio}
spec:
  selector: {app: minio}
  ports:
    - {name: s3, port: 9000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: minio}
spec:
  podSelector:
    matchLabels: {app: minio}
  ingress:
    - from:
        - podSelector: {matchLabels: {role: service}}
        - podSelector: {matchLabels: {app: minio-set-up}}
        - podSelector: {matchLabels: {app: triton}}
        # Give this label to the namespace of the ingress controller that uploads come through.
        - namespaceSelector: {matchLabels: {plaquemap-uploads: allowed}}
      ports: [{port: 9000}]
