# A replica for every `value` tasks in a service's queue. Only the HTTP API also counts the tasks
# that are running, and without those a busy service would be scaled to nothing.
# Ingest keeps one replica, to watch the inbox.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: rabbitmq}
spec:
  secretTargetRef:
    - {parameter: host, name: plaquemap, key: BUS_API_URL}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ingest}
spec:
  scaleTargetRef: {name: ingest}
  minReplicaCount: 1
  maxReplicaCount: 32
  triggers:
    - type: rabbitmq
      authenticationRef: {name: rabbitmq}
      metadata: {protocol: http, queueName: plaquemap.ingest, mode: QueueLength, value: "2"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: preprocess}
spec:
  scaleTargetRef: {name: preprocess}
  minReplicaCount: 0
  maxReplicaCount: 4
  triggers:
    - type: rabbitmq
      authenticationRef: {name: rabbitmq}
      metadata: {protocol: http, queueName: plaquemap.preprocess, mode: QueueLength, value: "1"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: detect}
spec:
  scaleTargetRef: {name: detect}
  minReplicaCount: 0
  maxReplicaCount: 32
  triggers:
    - type: rabbitmq
      authenticationRef: {name: rabbitmq}
      metadata: {protocol: http, queueName: plaquemap.detect, mode: QueueLength, value: "2"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: postprocess}
spec:
  scaleTargetRef: {name: postprocess}
  minReplicaCount: 0
  maxReplicaCount: 16
  triggers:
    - type: rabbitmq
      authenticationRef: {name: rabbitmq}
      metadata: {protocol: http, queueName: plaquemap.postprocess, mode: QueueLength, value: "2"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: register}
spec:
  scaleTargetRef: {name: register}
  minReplicaCount: 0
  maxReplicaCount: 4
  triggers:
    - type: rabbitmq
      authenticationRef: {name: rabbitmq}
      metadata: {protocol: http, queueName: plaquemap.register, mode: QueueLength, value: "1"}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: stats}
spec:
  scaleTargetRef: {name: stats}
  minReplicaCount: 0
  maxReplicaCount: 4
  triggers:
    - type: rabbitmq
      authenticationRef: {name: rabbitmq}
      metadata: {protocol: http, queueName: plaquemap.stats, mode: QueueLength, value: "1"}
