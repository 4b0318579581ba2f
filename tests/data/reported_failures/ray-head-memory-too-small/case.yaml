source: https://github.com/ray-project/kuberay/issues/4287
symptom: The head container is OOMKilled seconds after it starts.
cause: The head has a 2G memory limit, less than recent Ray needs to start its own processes.
object:
- RayCluster/train
effect: never-starts
still_true: Probably; the threshold is empirical. The KubeRay v1.7.0 sample raised this limit from 2G to 5Gi for
  Ray 2.52.0, and ray-project/ray pull request 64303 (July 2026) reports a head killed at 2Gi and raises it to 5Gi.
difference: The report applies the autoscaler sample; here there is no autoscaler, and the GPU workers and queue
  were added.
