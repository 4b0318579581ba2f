source: https://github.com/kubeflow/spark-operator/issues/2198
symptom: The application gets no status, no event and no driver pod.
cause: The operator watches only the default namespace, the chart's default, and the application is in another.
object:
- SparkApplication/etl
- Deployment/spark-operator-controller
effect: never-starts
still_true: Yes. spark-operator v2.5.2 values.yaml:451 sets jobNamespaces to default, and controller/start.go:169
  takes --namespaces.
difference: 'The cause is inferred: the report shows a chart install and an application in spark-operator with no
  status, not the thread''s resolution.'
