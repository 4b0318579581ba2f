source: https://github.com/pytorch/ci-infra/pull/897
symptom: Karpenter launches no node for a 463Gi pod although the instance has 512Gi.
cause: After Karpenter's VM overhead, kube-reserved and the DaemonSet, about 461Gi is left for the pod.
object:
- Job/train
- NodePool/cpu
effect: never-starts
still_true: Yes by the report (July 2026) and arithmetic with the default 7.5% VM overhead and 737 pods; provider
  source not checked.
difference: The report is about CI runner jobs. The sizes are its own; the instance type and DaemonSet were added.
