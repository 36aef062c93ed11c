# What differs between the services. every-service.yaml adds the rest.
# A replica does one task at a time, on one core.
apiVersion: apps/v1
kind: Deployment
metadata: {name: coordinator}
spec:
  selector:
    matchLabels: {app: coordinator}
  template:
    metadata:
      labels: {app: coordinator}
    spec:
      containers:
        - name: service
          image: plaquemap-coordinator
          args: [serve, coordinator]
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {cpu: 1, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingest}
spec:
  selector:
    matchLabels: {app: ingest}
  template:
    metadata:
      labels: {app: ingest}
    spec:
      containers:
        - name: service
          image: plaquemap-ingest
          args: [serve, ingest]
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {cpu: 2, memory: 6Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: preprocess}
spec:
  selector:
    matchLabels: {app: preprocess}
  template:
    metadata:
      labels: {app: preprocess}
    spec:
      containers:
        - name: service
          image: plaquemap-preprocess
          args: [serve, preprocess]
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {cpu: 2, memory: 8Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: detect}
spec:
  selector:
    matchLabels: {app: detect}
  template:
    metadata:
      labels: {app: detect}
    spec:
      containers:
        - name: service
          image: plaquemap-detect
          args: [serve, detect]
          resources:
            requests: {cpu: 1, memory: 1Gi}
            limits: {cpu: 2, memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: postprocess}
spec:
  selector:
    matchLabels: {app: postprocess}
  template:
    metadata:
      labels: {app: postprocess}
    spec:
      containers:
        - name: service
          image: plaquemap-postprocess
          args: [serve, postprocess]
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {cpu: 2, memory: 16Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: register}
spec:
  selector:
    matchLabels: {app: register}
  template:
    metadata:
      labels: {app: register}
    spec:
      containers:
        - name: service
          image: plaquemap-register
          args: [serve, register]
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {cpu: 2, memory: 12Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stats}
spec:
  selector:
    matchLabels: {app: stats}
  template:
    metadata:
      labels: {app: stats}
    spec:
      containers:
        - name: service
          image: plaquemap-stats
          args: [serve, stats]
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {cpu: 2, memory: 16Gi}
