"""Ray's kinds in the reconciler."""

from collections.abc import Iterator

from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.core.kube.objects import Manifest, dig, timestamp


class RayJobAgent(KindAgent):
    kinds = (("ray.io", "RayJob"),)
    # KubeRay then deletes the cluster and the submitter, and starts over as `suspend` is not set.
    # Setting that would fail a job that lacks shutdownAfterJobFinishes.
    restart_phase = "Suspending"
    failure_keys = ("jobDeploymentStatus", "reason", "message", "endTime")

    def failed_status(self, job: Manifest, reason: str, message: str) -> Manifest:
        """KubeRay retries only a failure that it has found itself."""
        status = {"jobDeploymentStatus": "Failed", "reason": reason, "message": message}
        return status | {"endTime": timestamp()}

    def is_starting(self, job: Manifest) -> bool:
        return bool(dig(job, "status", "jobDeploymentStatus") == "Initializing")

    def may_restart(self, job: Manifest) -> bool:
        phase = dig(job, "status", "jobDeploymentStatus")
        return _has_own_cluster(job) and phase in ("Initializing", "Waiting", "Running")

    def later_pods(self, job: Manifest) -> Iterator[tuple[Manifest, int]]:
        # KubeRay's own submitter, for a job with no template, is on none of the pools.
        submitter = dig(job, "spec", "submitterPodTemplate")
        mode = dig(job, "spec", "submissionMode") or "K8sJobMode"
        if submitter and mode == "K8sJobMode" and _has_own_cluster(job):
            yield submitter, 1


class RayClusterAgent(KindAgent):
    """After an eviction it just makes its pods again. A RayService leaves it suspended."""

    kinds = (("ray.io", "RayCluster"),)
    is_ended_by_suspension = True


def _has_own_cluster(job: Manifest) -> bool:
    return not dig(job, "spec", "clusterSelector")


PROVIDES = (RayJobAgent(), RayClusterAgent())
