source: https://github.com/karmada-io/karmada/issues/4694
symptom: Work goes to the first cluster even when it is full, and the fallback cluster gets none.
cause: Without replicaScheduling the policy is Duplicated, which ignores free capacity, so the first affinity group
  always fits.
object:
- PropagationPolicy/train
- Job/train
effect: never-starts
still_true: Yes. Karmada v1.18.2 propagation_helper.go:41 defaults to Duplicated and select_clusters.go:71 then
  ignores available resources.
difference: The report uses Pods; issue 4284 has the same symptom with a GPU Job. The cause is inferred from the
  policy and source. It shows only while the first cluster is full.
