# Spare room for twice as many `api` pods as there are, or eight if that is more.
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: api-headroom
spec:
  scalableRef: {apiGroup: apps, kind: ReplicaSet, name: api}
  percentage: 200
  replicas: 8
