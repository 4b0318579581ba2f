source: https://github.com/kubeflow/trainer/issues/774
symptom: The parameter server still runs days after the job completed.
cause: cleanPodPolicy is left at its default of None, and parameter servers never exit.
object:
- TFJob/train
effect: wastes-capacity
still_true: Yes. training-operator v1.9.3 tensorflow_defaults.go:53 defaults to None, and common/job.go:49 then
  deletes nothing.
difference: The report is on an early API version whose handling of the policy is in doubt; a maintainer shows that
  setting it cleans up. The gang was added.
