# The parameter server uses no GPU, so it runs on a small CPU node beside the workers.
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
              resources:
                requests: {cpu: 48, memory: 500Gi}
                limits: {nvidia.com/gpu: 8}
