source: https://github.com/kubeflow/mpi-operator/issues/429
symptom: The launcher crash-loops; ssh refuses its private key because the mode is 0640.
cause: fsGroup makes the mounted SSH key group-readable, and ssh running as its owner, root, refuses it.
object:
- MPIJob/train
effect: never-starts
still_true: Yes. mpi-operator v0.8.0 mpi_job_controller.go:1767 mounts the key 0600 for root and does not look at fsGroup.
difference: In the report the pod carries fsGroup 1337, apparently from Istio injection, and a maintainer suspects it. Here
  the job sets it.
