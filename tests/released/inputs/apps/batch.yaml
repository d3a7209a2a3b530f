# Six one-GPU pods for a group that can have four GPUs, and a pod that fits nowhere.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 6
  completions: 60
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: example.com/train
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
spec:
  containers:
    - name: main
      image: example.com/report
      resources:
        requests: {cpu: "6", memory: 8Gi}
