# Two pods that each take a whole node of stacks/Pulumi.dev.yaml, print its GPUs, and end.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: first
spec:
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: public.ecr.aws/amazonlinux/amazonlinux:2023
              command: [nvidia-smi]
              resources:
                limits: {nvidia.com/gpu: 4}
