source: https://github.com/kubeflow/trainer/issues/4030
symptom: The MPI workers do not run sshd, so the launcher has nothing to connect to.
cause: The runtime's worker job carries the trainer ancestor label, so the TrainJob's command also replaces the
  workers' sshd.
object:
- TrainJob/train
- ClusterTrainingRuntime/openmpi
effect: never-starts
still_true: Yes. Trainer v2.3.0 jobset/builder.go:120-133 sets the command on every job with that label. Pull request
  4050 was open when this was written.
difference: The GPU pods and the queue were added.
