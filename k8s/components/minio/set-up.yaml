apiVersion: batch/v1
kind: Job
metadata: {name: minio-set-up}
spec:
  # It fails until MinIO is up. Once it is gone, the next `apply` can run a changed one.
  backoffLimit: 20
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app: minio-set-up}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mc
          image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
          command: [sh, /set-up/set-up.sh]
          env:
            - {name: HOME, value: /tmp}
            - {name: MINIO_ADDRESS, value: "minio:9000"}
            - name: MINIO_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: plaquemap, key: MINIO_ROOT_PASSWORD}
            - name: SERVICES_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: plaquemap, key: SERVICES_ACCESS_KEY}
            - name: SERVICES_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: plaquemap, key: SERVICES_SECRET_KEY}
            - name: OPERATOR_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: plaquemap, key: OPERATOR_SECRET_KEY}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 1, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: set-up, mountPath: /set-up}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: set-up, configMap: {name: minio-set-up}}
        - {name: tmp, emptyDir: {}}
