source: https://github.com/djinnos/djinn/pull/2841
symptom: Every workload stays pending in an empty queue.
cause: The ClusterQueue omits namespaceSelector, and an absent selector matches no namespace.
object:
- ClusterQueue/shared
- Job/train
effect: never-starts
still_true: Yes. Kueue v0.19.2 clusterqueue_types.go:112 documents the default.
difference: The report is a pull request about build Jobs, found on a live cluster; the GPU job was added.
