# MPI on three whole nodes, of which the launcher is one. All run the platform's MPI image.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: allreduce
spec:
  runtimeRef:
    name: batchml-mpi
  trainer:
    command: [mpirun, python, /data/train.py]
    numNodes: 3
    numProcPerNode: 8
    resourcesPerNode:
      requests: {cpu: "90", memory: 900Gi}
      limits: {nvidia.com/gpu: 8}
