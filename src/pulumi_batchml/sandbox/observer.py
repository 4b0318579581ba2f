"""Watching jobs and nodes in the sandbox, and playing the part of their containers."""

from contextlib import suppress

from pulumi_batchml.kube.api import ApiError, KubeApi
from pulumi_batchml.kube.objects import Manifest, dig, label
from pulumi_batchml.model import marks
from pulumi_batchml.sandbox.mirror import Mirror

_ADMITTED = ("Inqueue", "Running")


class Observer:
    """Answers from live copies, so it can be asked in a tight loop."""

    def __init__(self, api: KubeApi) -> None:
        self.api = api
        self.all_pods = Mirror(api, "v1", "Pod")
        self.all_nodes = Mirror(api, "v1", "Node")
        self.claims = Mirror(api, "karpenter.sh/v1", "NodeClaim")
        self.groups = Mirror(api, "scheduling.volcano.sh/v1beta1", "PodGroup")

    def close(self) -> None:
        for mirror in (self.all_pods, self.all_nodes, self.claims, self.groups):
            mirror.close()

    def pods(self, job: Manifest, phase: str | None = None) -> list[Manifest]:
        """`job` is as the API server returned it."""
        owned = _owned_by(job, self.all_pods)
        return [pod for pod in owned if phase in (None, pod["status"]["phase"])]

    def owned_by(self, job: Manifest) -> list[Manifest]:
        """Its pods and its group."""
        return _owned_by(job, self.all_pods) + _owned_by(job, self.groups)

    def group_phase(self, job: Manifest) -> str | None:
        groups = _owned_by(job, self.groups)
        return (dig(groups[0], "status", "phase") or "Pending") if groups else None

    def is_admitted(self, job: Manifest) -> bool:
        return self.group_phase(job) in _ADMITTED

    def nodes(self, pool: str | None = None) -> list[Manifest]:
        """Those of one pool, or all that Karpenter launched."""
        nodes = [node for node in self.all_nodes.all() if label(node, marks.NODE_POOL)]
        return [node for node in nodes if pool in (None, label(node, marks.NODE_POOL))]

    def finish(self, job: Manifest) -> None:
        """Lets every running container exit with 0."""
        for pod in self.pods(job, "Running"):
            statuses = [
                status | {"ready": False, "state": {"terminated": {"exitCode": 0}}}
                for status in pod["status"]["containerStatuses"]
            ]
            ended = {"status": {"phase": "Succeeded", "containerStatuses": statuses}}
            with suppress(ApiError):  # Once the first pod ends, its operator removes the others.
                self.api.patch(pod, ended, "status")

    def has_succeeded(self, job: Manifest) -> bool:
        metadata = job["metadata"]
        now = self.api.get(job["apiVersion"], job["kind"], metadata["name"], metadata["namespace"])
        conditions = dig(now, "status", "conditions") or ()
        return dig(now, "status", "state", "phase") == "Completed" or any(
            (c.get("type"), c.get("status")) == ("Succeeded", "True") for c in conditions
        )


def _owned_by(job: Manifest, mirror: Mirror) -> list[Manifest]:
    return [
        obj
        for obj in mirror.all()
        for owner in obj["metadata"].get("ownerReferences") or ()
        if owner["uid"] == job["metadata"]["uid"]
    ]
