# MPI on three whole nodes, of which the launcher is one. All run the platform's MPI image.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: allreduce
spec:
  runtimeRef:
    name: batchml-mpi
  trainer:
    command: [mpirun, python, -c]
    args:
      - |
        from mpi4py.MPI import COMM_WORLD as world
        print(f"rank {world.rank} of {world.size}: the ranks add up to {world.allreduce(world.rank)}")
    numNodes: 3
    numProcPerNode: 8
    resourcesPerNode:
      requests: {cpu: "90", memory: 900Gi}
      limits: {nvidia.com/gpu: 8}
