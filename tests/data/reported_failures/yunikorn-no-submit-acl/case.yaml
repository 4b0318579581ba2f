source: https://github.com/apache/yunikorn-k8shim/issues/41
symptom: Every pod stays Pending, Spark pods included.
cause: No queue from root down has a submitacl or adminacl, so nobody may submit.
object:
- ConfigMap/yunikorn-configs
- Job/train
effect: never-starts
still_true: Yes. yunikorn-core v1.8.0 queue.go:798 denies without an ACL, and placement.go:182 then skips the queue.
difference: The report runs nginx and spark-pi; the GPU job was added.
