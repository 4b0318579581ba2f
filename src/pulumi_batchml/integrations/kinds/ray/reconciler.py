"""A RayJob in the reconciler. A RayCluster just makes its pods again."""

from collections.abc import Iterator

from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.core.kube.objects import Manifest, dig


class RayJobAgent(KindAgent):
    kinds = (("ray.io", "RayJob"),)
    # KubeRay then deletes the cluster and the submitter, and starts over as `suspend` is not set.
    # Setting that would fail a job that lacks shutdownAfterJobFinishes.
    restart_phase = "Suspending"

    def may_restart(self, job: Manifest) -> bool:
        phase = dig(job, "status", "jobDeploymentStatus")
        return _has_own_cluster(job) and phase in ("Initializing", "Waiting", "Running")

    def later_pods(self, job: Manifest) -> Iterator[tuple[Manifest, int]]:
        # KubeRay's own submitter, for a job with no template, is on none of the pools.
        submitter = dig(job, "spec", "submitterPodTemplate")
        mode = dig(job, "spec", "submissionMode") or "K8sJobMode"
        if submitter and mode == "K8sJobMode" and _has_own_cluster(job):
            yield submitter, 1


def _has_own_cluster(job: Manifest) -> bool:
    return not dig(job, "spec", "clusterSelector")


PROVIDES = (RayJobAgent(),)
