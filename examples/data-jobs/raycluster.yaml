# A cluster for interactive work: two GPU nodes at once, and up to four under the autoscaler.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: workbench
spec:
  rayVersion: "2.52.0"
  enableInTreeAutoscaling: true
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
      replicas: 2
      minReplicas: 2
      maxReplicas: 4
      template:
        spec:
          containers:
            - name: worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                limits: {cpu: "96", memory: 1000Gi, nvidia.com/gpu: 8}
