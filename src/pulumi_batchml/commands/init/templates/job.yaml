# Two ranks that each take a whole node, print its GPUs, and end. It names no queue and no pool.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              image: public.ecr.aws/amazonlinux/amazonlinux:2023
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: $gpus}
