source: https://github.com/volcano-sh/volcano/issues/1029
symptom: Half of the workers are created and the job stays Pending.
cause: The namespace's ResourceQuota allows four GPUs and the gang needs eight.
object:
- ResourceQuota/team
- Job/train
effect: never-starts
still_true: Yes. The API server enforces the quota (Kubernetes behaviour, source not checked) and Volcano v1.15.1 job_controller_actions.go:818
  keeps minMember at minAvailable.
difference: The report has a master and four workers of two GPUs; here eight workers of one.
