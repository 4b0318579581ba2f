# For stacks/Pulumi.sandbox.yaml, where each team has 4 of the 8 nodes. The first job borrows two
# of research's nodes, and is evicted when the second needs them.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: sweep
  namespace: vision
  annotations: {batchml.io/preemptible: "true"}
spec:
  tasks:
    - name: worker
      replicas: 6
      template:
        spec:
          containers:
            - name: main
              image: public.ecr.aws/amazonlinux/amazonlinux:2023
              command: [sleep, "3600"]
              resources:
                limits: {nvidia.com/gpu: 8}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: release
  namespace: research
spec:
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          containers:
            - name: main
              image: public.ecr.aws/amazonlinux/amazonlinux:2023
              command: [sleep, "3600"]
              resources:
                limits: {nvidia.com/gpu: 8}
