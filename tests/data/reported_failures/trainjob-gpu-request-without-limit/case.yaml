source: https://github.com/kubeflow/trainer/issues/2363
symptom: The TrainJob and its JobSet exist, but no Job or pod is created.
cause: resourcesPerNode requests a GPU without a GPU limit, which the API server refuses in the generated Job.
object:
- TrainJob/train
effect: never-starts
still_true: Yes. Trainer v2.3.0 trainingruntime.go:211-230 merges requests and limits separately and fills in no
  limit.
difference: The reporter blames the device plugin; the cause is inferred from the JobSet log, which asks for a limit
  on a resource that cannot be overcommitted.
