source: https://github.com/kubeflow/mpi-operator/issues/608
symptom: The workers stay Pending and the launcher is never created.
cause: WaitForWorkersReady holds back the launcher while the gang size, workers plus one, includes it.
object:
- MPIJob/train
effect: never-starts
still_true: 'Yes at mpi-operator v0.8.0: calculateMinAvailable returns workers +
  1 whatever the policy (see also mpi_job_controller.go:678).'
