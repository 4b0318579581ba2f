# Two nodes, which fit the team's home. The ConfigMap follows the job.
apiVersion: v1
kind: ConfigMap
metadata:
  name: llama-settings
data:
  train.yaml: |
    learning_rate: 0.0003
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: llama
spec:
  nprocPerNode: "8"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: pytorch
              image: registry.example.com/trainer:1.0
              command: [torchrun, train.py]
              resources:
                requests: {cpu: 96, memory: 1000Gi}
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: settings, mountPath: /etc/train}
          volumes:
            - name: settings
              configMap: {name: llama-settings}
    Worker:
      replicas: 1
      template: *trainer
