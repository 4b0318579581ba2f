# Four nodes of eight GPUs. Nothing here names a queue or a pool: `batchml prepare` adds those.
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
                requests:
                  cpu: 96
                  memory: 1000Gi
                limits:
                  nvidia.com/gpu: 8
    Worker:
      replicas: 3
      template: *trainer
