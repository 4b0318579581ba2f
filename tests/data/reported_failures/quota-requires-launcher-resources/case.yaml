source: https://github.com/kubeflow/mpi-operator/issues/53
symptom: The worker pods exist but the launcher pod is never created.
cause: The ResourceQuota covers CPU and memory, so every container must state them, and the launcher states none.
object:
- MPIJob/train
- ResourceQuota/team
effect: never-starts
still_true: Yes unless a LimitRange supplies defaults. This is Kubernetes quota admission (source not checked).
difference: The report uses v1alpha1, where the operator built the launcher; in v2beta1 the user writes it. The
  cause is inferred from the manifests and symptom.
