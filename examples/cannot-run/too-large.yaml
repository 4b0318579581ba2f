# Eight nodes of eight GPUs, twice what any team of the sandbox stack has.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: llama-large
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: pytorch
              image: public.ecr.aws/deep-learning-containers/pytorch:2.12-cu130-amzn2023
              command: [torchrun, /code/train.py] # one process for each GPU
              env:
                - {name: CHECKPOINT_DIR, value: /mnt/checkpoints/llama-large}
              resources:
                requests:
                  cpu: 96
                  memory: 1000Gi
                limits:
                  nvidia.com/gpu: 8
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: llama-code} # of ../jobs/pytorchjob.yaml
    Worker:
      replicas: 7
      template: *trainer
