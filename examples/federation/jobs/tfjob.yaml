# Two GPU nodes, and a small one for the parameter server. The ConfigMap follows the job.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ranking-settings
data:
  BATCH_SIZE: "4096"
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: ranking
spec:
  tfReplicaSpecs:
    PS:
      replicas: 1
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.example.com/ranking:1.0
              resources:
                requests: {cpu: 4, memory: 16Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.example.com/ranking:1.0
              envFrom:
                - configMapRef: {name: ranking-settings}
              resources:
                requests: {cpu: 48, memory: 500Gi}
                limits: {nvidia.com/gpu: 8}
