source: https://github.com/kubeflow/spark-operator/issues/1122
symptom: Submission fails because the CPU request of the driver pod is above its limit.
cause: driver.cores becomes the CPU request when coreRequest is unset, and coreLimit is lower.
object:
- SparkApplication/etl
effect: never-starts
still_true: Yes. spark-operator v2.5.2 submission.go:361 passes coreLimit on without comparing it with cores.
difference: The report has one core and was fixed with coreRequest; here two cores, fixed by raising the limit.
