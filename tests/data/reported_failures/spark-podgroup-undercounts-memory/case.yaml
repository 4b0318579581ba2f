source: https://github.com/kubeflow/spark-operator/issues/2244
symptom: Volcano admits a Spark application for less memory than it really uses, so the gang may not fit.
cause: The operator leaves memoryOverheadFactor out of minResources and batchSchedulerOptions.resources does not
  override it.
object:
- SparkApplication/etl
effect: not-a-gang
still_true: Partly. Spark operator v2.5.2 GetExecutorRequestResource now counts initial dynamic executors but still
  ignores the factor; it also parses memory as a Kubernetes quantity and skips it on error, which appears to
  drop values like 20g. Matters only with the enqueue action.
