# Four GPU nodes. Its head and submitter have no GPU, and so go to a helper node.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: finetune
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  rayClusterSpec:
    rayVersion: "2.52.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.52.0-gpu
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        template:
          spec:
            containers:
              - name: worker
                image: rayproject/ray:2.52.0-gpu
                resources:
                  limits: {cpu: "96", memory: 1000Gi, nvidia.com/gpu: 8}
