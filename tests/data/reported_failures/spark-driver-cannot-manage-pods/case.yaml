source: https://github.com/kubeflow/spark-operator/issues/755
symptom: The driver fails at start with Forbidden on reading its own pod.
cause: The Role bound to the driver's service account grants nothing on pods.
object:
- SparkApplication/etl
- Role/spark-driver
- RoleBinding/spark-driver
- ServiceAccount/spark
effect: never-starts
still_true: Yes. spark-operator v2.5.2 submission.go:376 passes the named account to Spark as it is.
difference: The maintainer names RBAC as the cause; the report does not show the reporter's roles. The Role without
  pods was added, so that the fault is present in the file.
