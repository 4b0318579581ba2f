# Six nodes: more than the team has at home, so `batchml prepare` sends it to us-east.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: llama-large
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
    Worker:
      replicas: 5
      template: *trainer
