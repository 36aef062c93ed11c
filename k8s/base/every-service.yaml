apiVersion: apps/v1
kind: Deployment
metadata: {name: every-service}
spec:
  template:
    metadata:
      labels: {role: service}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time to finish the running task. One that takes longer is done again by another replica.
      terminationGracePeriodSeconds: 3600
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          envFrom:
            - configMapRef: {name: plaquemap}
          env:
            - name: PLAQUEMAP_BUS_URL
              valueFrom:
                secretKeyRef: {name: plaquemap, key: BUS_URL}
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: plaquemap, key: SERVICES_ACCESS_KEY}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: plaquemap, key: SERVICES_SECRET_KEY}
          ports:
            - {name: http, containerPort: 9100}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
            # A stuck service cannot drain.
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 20Gi}
