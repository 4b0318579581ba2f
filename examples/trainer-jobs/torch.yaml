# PyTorch on four whole nodes. prepare swaps the stock runtime for the platform's, which makes a gang.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    image: registry.example.com/finetune:1.0
    command: [torchrun, train.py]
    numNodes: 4
    resourcesPerNode:
      requests: {cpu: "90", memory: 900Gi}
      limits: {nvidia.com/gpu: 8}
