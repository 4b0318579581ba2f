source: https://github.com/kubernetes-sigs/karpenter/issues/701
symptom: Running job pods are evicted part-way through when Karpenter repacks nodes.
cause: The pool consolidates underutilized nodes and the pods carry no do-not-disrupt annotation.
object:
- NodePool/gpu
- Job/train
effect: evicted
still_true: Yes. The v1.14.1 disruption docs still make protection opt-in per pod or node.
