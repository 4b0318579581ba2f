source: https://github.com/ray-project/ray/pull/24580
symptom: The cluster crash-loops on deployment.
cause: The worker image is one Ray release behind the head's, and Ray refuses a node of another version.
object:
- RayCluster/train
effect: never-starts
still_true: 'Yes as far as public logs show: Ray 2.46 refuses a 2.47 worker with a version mismatch. Current Ray
  source not checked.'
difference: The report is a fix to an example with 1.12 and 1.11; the versions, GPUs and queue were added.
