# What runs there. general-1 is busy, general-2 has a pod that nothing would replace, and general-3 is idle.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-agent
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: log-agent}
  template:
    metadata:
      labels: {app: log-agent}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - name: main
          image: example.com/log-agent
          resources:
            requests: {cpu: 500m, memory: 256Mi}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: main
          image: example.com/api
          resources:
            requests: {cpu: 1500m, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-1
  labels: {app: api}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}]
spec:
  nodeName: general-1
  containers:
    - name: main
      image: example.com/api
      resources:
        requests: {cpu: 1500m, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: api-2
  labels: {app: api}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, controller: true}]
spec:
  nodeName: general-1
  containers:
    - name: main
      image: example.com/api
      resources:
        requests: {cpu: 1500m, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: debug
spec:
  nodeName: general-2
  containers:
    - name: main
      image: example.com/debug
      resources:
        requests: {cpu: 100m, memory: 128Mi}
