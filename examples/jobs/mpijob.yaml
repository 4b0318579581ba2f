# The workers take all of the team's GPU nodes. The launcher still starts, on a CPU node.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: allreduce
spec:
  slotsPerWorker: 8
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: registry.example.com/horovod:1.0
              command: [mpirun, --allow-run-as-root, -np, "32", python, train.py]
              resources:
                requests: {cpu: 2, memory: 4Gi}
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: mpi
              image: registry.example.com/horovod:1.0
              resources:
                requests: {cpu: 191, memory: 1850Gi}
                limits: {nvidia.com/gpu: 8}
