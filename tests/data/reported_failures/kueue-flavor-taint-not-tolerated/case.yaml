source: https://github.com/kubernetes-sigs/kueue/issues/3158
symptom: The job is not admitted although the queue has quota.
cause: The queue's only ResourceFlavor lists a nodeTaint that the job does not tolerate.
object:
- Job/train
- ResourceFlavor/a10g
- ClusterQueue/shared
effect: never-starts
still_true: Yes. Kueue v0.19.2 flavorassigner.go:1239 refuses a flavor with an untolerated taint.
difference: Filed as a request for a clearer message, with a reproduction. The GPU job was added; the taint is on
  the flavor only, not on the pool.
