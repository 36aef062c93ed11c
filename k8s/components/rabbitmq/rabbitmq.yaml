apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rabbitmq}
spec:
  serviceName: rabbitmq
  selector:
    matchLabels: {app: rabbitmq}
  template:
    metadata:
      labels: {app: rabbitmq}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rabbitmq
          image: docker.io/library/rabbitmq:4.2.5-management
          env:
            - {name: RABBITMQ_DEFAULT_USER, value: plaquemap}
            - name: RABBITMQ_DEFAULT_PASS
              valueFrom:
                secretKeyRef: {name: plaquemap, key: BUS_PASSWORD}
          readinessProbe:
            tcpSocket: {port: 5672}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: 2, memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Erlang's cookie stays off the kept volume, where fsGroup would make it too open.
            - {name: home, mountPath: /var/lib/rabbitmq}
            - {name: data, mountPath: /var/lib/rabbitmq/mnesia}
            - {name: tmp, mountPath: /tmp}
            - name: settings
              mountPath: /etc/rabbitmq/conf.d/30-plaquemap.conf
              subPath: plaquemap.conf
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: settings, configMap: {name: rabbitmq}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata: {name: rabbitmq}
spec:
  selector: {app: rabbitmq}
  ports:
    - {name: amqp, port: 5672}
    - {name: management, port: 15672}
    - {name: metrics, port: 15692}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: rabbitmq}
spec:
  podSelector:
    matchLabels: {app: rabbitmq}
  ingress:
    - from:
        - podSelector: {matchLabels: {role: service}}
        - podSelector: {matchLabels: {app: minio}}
      ports: [{port: 5672}]
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}
      ports: [{port: 15672}]
