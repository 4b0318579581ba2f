# One GPU node. An upgrade starts a second cluster beside the first, so leave room for two.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: embedder
spec:
  serveConfigV2: |
    applications:
      - name: embedder
        import_path: embedder:app
  rayClusterConfig:
    rayVersion: "2.52.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: example.com/embedder:1
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        template:
          spec:
            containers:
              - name: worker
                image: example.com/embedder:1
                resources:
                  limits: {cpu: "64", memory: 1000Gi, nvidia.com/gpu: 8}
