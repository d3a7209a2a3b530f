# The nodes of the group `general`, and the Machines that tie them to it.
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {kubernetes.io/hostname: general-1, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: general-1
  labels: {cluster.x-k8s.io/deployment-name: general}
spec: {clusterName: shop}
status:
  nodeRef: {name: general-1}
---
apiVersion: v1
kind: Node
metadata:
  name: general-2
  labels: {kubernetes.io/hostname: general-2, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: general-2
  labels: {cluster.x-k8s.io/deployment-name: general}
spec: {clusterName: shop}
status:
  nodeRef: {name: general-2}
---
apiVersion: v1
kind: Node
metadata:
  name: general-3
  labels: {kubernetes.io/hostname: general-3, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: general-3
  labels: {cluster.x-k8s.io/deployment-name: general}
spec: {clusterName: shop}
status:
  nodeRef: {name: general-3}
