# A web tier, and a cache whose pods need more memory than a `general` node has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 15
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: example.com/web
          resources:
            requests: {cpu: "1", memory: 2Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: main
          image: example.com/cache
          resources:
            limits: {cpu: "3", memory: 40Gi}
