source: https://github.com/kubernetes-sigs/jobset/issues/241
symptom: The JobSet is accepted, but the controller cannot create its Job.
cause: The Job template sets parallelism without completions; JobSet defaults it to Indexed, which requires completions.
object:
- JobSet/train
effect: never-starts
still_true: Yes. JobSet v0.12.0 jobset_webhook.go:121 defaults the mode and does not default completions.
difference: The report is an MPI application; the GPU workers and the queue were added.
