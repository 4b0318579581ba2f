# Its pods request 24 CPUs, which is the pool's limit. It still cannot start.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train, namespace: ml}
spec:
  queue: training
  tasks:
    - name: worker
      replicas: 4
      template:
        metadata:
          annotations: {karpenter.sh/do-not-disrupt: "true"}
        spec:
          restartPolicy: Never
          nodeSelector: {pool: a10g}
          containers:
            - name: trainer
              image: trainer
              resources:
                requests: {cpu: 6, memory: 24Gi, nvidia.com/gpu: 1}
                limits: {nvidia.com/gpu: 1}
