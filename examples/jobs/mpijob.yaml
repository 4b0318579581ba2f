# The workers take all of the team's GPU nodes. The launcher still starts, on a CPU node.
# It runs NCCL's own all-reduce benchmark, which the image has.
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
              image: public.ecr.aws/deep-learning-containers/pytorch:2.12-cu130-amzn2023
              command: [mpirun, --allow-run-as-root, -np, "32", --bind-to, none]
              args: [all_reduce_perf, -b, 8M, -e, 1G, -f, "2", -g, "1"]
              resources:
                requests: {cpu: 2, memory: 4Gi}
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: mpi
              image: public.ecr.aws/deep-learning-containers/pytorch:2.12-cu130-amzn2023
              resources:
                requests: {cpu: 191, memory: 1850Gi}
                limits: {nvidia.com/gpu: 8}
