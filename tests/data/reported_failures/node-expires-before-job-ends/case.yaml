source: https://github.com/kubernetes-sigs/karpenter/issues/1611
symptom: Nodes are terminated at a fixed age while pods run on them.
cause: expireAfter is far shorter than the job, expiry is forceful, and terminationGracePeriod ends the protection
  of do-not-disrupt.
object:
- NodePool/gpu
- Job/train
effect: evicted
still_true: Yes. Karpenter v1.14.1 nodeclaim/expiration/controller.go:80 deletes an expired claim regardless of
  its pods.
difference: The report has 19m and 20m and an unnamed application; the two-day protected training job was added.
