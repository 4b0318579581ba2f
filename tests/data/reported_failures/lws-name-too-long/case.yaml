source: https://github.com/kubernetes-sigs/lws/issues/410
symptom: The object is accepted but its worker pods are never created.
cause: The 52-character name, plus the group index and revision hash, overflows the 63 characters of the workers'
  controller-revision-hash label.
object:
- LeaderWorkerSet/llama-70b-instruct-nightly-batch-scoring-us-west-two
effect: never-starts
still_true: Yes. LWS v0.10.0 leaderworkerset_webhook.go:128 checks only that the name is a DNS-1035 label. The StatefulSet
  side is Kubernetes issue 64023, open when this was written.
difference: The name, the GPU pods and the queue were added.
