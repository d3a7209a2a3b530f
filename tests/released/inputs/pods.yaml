apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: small
    creationTimestamp: "2025-03-01T10:00:00Z"
    labels: {topology.kubernetes.io/zone: a, version: "1.10", spot: "true"}
  status:
    allocatable: {cpu: "2", memory: 4Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: large
    labels: {topology.kubernetes.io/zone: b, version: "1.1", spot: "false"}
  status:
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu
  spec:
    taints:
    - {key: gpu, value: "yes", effect: NoSchedule}
  status:
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
- apiVersion: v1
  kind: Pod
  metadata: {name: filler, namespace: default}
  spec:
    nodeName: large
    priority: -100
    containers:
    - {name: main, resources: {requests: {cpu: "6"}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web
    namespace: shop
    annotations: {note: "Zoë's café"}
  spec:
    nodeSelector: {version: "1.10", spot: "true"}
    containers:
    - {name: main, resources: {requests: {cpu: "0.5", memory: 1Gi}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: batch, namespace: default}
  spec:
    containers:
    - {name: main, resources: {limits: {cpu: "4", memory: 8Gi}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: done, namespace: default}
  spec:
    containers:
    - {name: main}
  status: {phase: Succeeded}
