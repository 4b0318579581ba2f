"""Watching jobs and nodes in the sandbox, and playing the part of their containers."""

from contextlib import suppress

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, label, timestamp
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_PLACEHOLDER
from pulumi_batchml.sandbox.fake_ray import JOB_STATUS
from pulumi_batchml.sandbox.mirror import Mirror

_ADMITTED = ("Inqueue", "Running")
# What can stand between a job and its pods, where the cluster has it.
_BETWEEN = (
    ("scheduling.volcano.sh/v1beta1", "PodGroup"),
    ("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
    ("scheduling.run.ai/v2alpha2", "PodGroup"),
    ("ray.io/v1", "RayCluster"),
    ("jobset.x-k8s.io/v1alpha2", "JobSet"),
    ("batch/v1", "Job"),
)
_SUCCESSES = (("state", "phase"), ("applicationState", "state"), ("jobDeploymentStatus",))


class Observer:
    """Answers from live copies, so it can be asked in a tight loop."""

    def __init__(self, api: KubeApi) -> None:
        self.api = api
        self.all_pods = Mirror(api, "v1", "Pod")
        self.all_nodes = Mirror(api, "v1", "Node")
        self.claims = Mirror(api, "karpenter.sh/v1", "NodeClaim")
        self._owned = [self.all_pods]
        for kind in _BETWEEN:
            with suppress(ApiError):
                self._owned.append(Mirror(api, *kind))
        self._families: dict[str, set[str]] = {}
        """The uids of all that has ever descended from each job."""

    def close(self) -> None:
        for mirror in (self.all_nodes, self.claims, *self._owned):
            mirror.close()

    def pods(self, job: Manifest, phase: str | None = None) -> list[Manifest]:
        """`job` is as the API server returned it."""
        own = (pod for pod in self._of_kind(job, "Pod") if not _is_placeholder(pod))
        return [pod for pod in own if phase in (None, pod["status"]["phase"])]

    def placeholders(self, job: Manifest) -> list[Manifest]:
        return list(filter(_is_placeholder, self._of_kind(job, "Pod")))

    def owned_by(self, job: Manifest) -> list[Manifest]:
        """Its pods, its group, and what it made them through."""
        family = self._families.setdefault(job["metadata"]["uid"], {job["metadata"]["uid"]})
        objects = [obj for mirror in self._owned for obj in mirror.all()]
        while True:
            owned = [obj for obj in objects if family & _owners(obj)]
            if family >= (uids := {obj["metadata"]["uid"] for obj in owned}):
                return owned
            family |= uids

    def _of_kind(self, job: Manifest, kind: str) -> list[Manifest]:
        return [obj for obj in self.owned_by(job) if obj["kind"] == kind]

    def group_phase(self, job: Manifest) -> str | None:
        """At the quota gate, that which Volcano would give it."""
        if not (groups := self._of_kind(job, "PodGroup")):
            return None
        if "volcano" not in groups[0]["apiVersion"]:
            is_let_in = any(not pod["spec"].get("schedulingGates") for pod in self.pods(job))
            return _ADMITTED[0] if is_let_in else "Pending"
        return dig(groups[0], "status", "phase") or "Pending"

    def is_admitted(self, job: Manifest) -> bool:
        return self.group_phase(job) in _ADMITTED

    def nodes(self, pool: str | None = None) -> list[Manifest]:
        """Those of one pool, or all that Karpenter launched."""
        nodes = [node for node in self.all_nodes.all() if label(node, labels.NODE_POOL)]
        return [node for node in nodes if pool in (None, label(node, labels.NODE_POOL))]

    def finish(self, job: Manifest) -> None:
        """Lets the job's program exit with 0."""
        for pod in self.pods(job, "Running"):
            try:
                self._finish_pod(pod)
            except ApiError as error:
                if error.status != 404:  # Once the first pod ends, its operator removes the others.
                    raise

    def _finish_pod(self, pod: Manifest) -> None:
        statuses, now = pod["status"]["containerStatuses"], timestamp()
        exited = {"ready": False, "state": {"terminated": {"exitCode": 0, "finishedAt": now}}}
        status = {"phase": "Succeeded", "containerStatuses": [one | exited for one in statuses]}
        if label(pod, "ray.io/node-type"):  # Ray outlasts its job.
            self.api.patch(pod, {"metadata": {"annotations": {JOB_STATUS: "SUCCEEDED"}}})
            ended = [one | exited if "submitter" in one["name"] else one for one in statuses]
            status = {"containerStatuses": ended}
        self.api.patch(pod, {"status": status}, "status")

    def orphan(self, pod: Manifest) -> None:
        """What Kubernetes does to a pod about a minute after its node has gone."""
        with suppress(ApiError):  # Its operator may be quicker.
            self.api.patch(pod, {"status": {"phase": "Failed"}}, "status")
            path = self.api.path("v1", "Pod", pod["metadata"]["namespace"])
            only_it = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
            self.api.request("DELETE", f"{path}/{pod['metadata']['name']}", only_it)

    def has_succeeded(self, job: Manifest) -> bool:
        metadata = job["metadata"]
        now = self.api.get(job["apiVersion"], job["kind"], metadata["name"], metadata["namespace"])
        states = (str(dig(now, "status", *path)).lower() for path in _SUCCESSES)
        return any(state in ("complete", "completed") for state in states) or any(
            c.get("type") in ("Succeeded", "Complete") and c.get("status") == "True"
            for c in dig(now, "status", "conditions") or ()
        )


def _owners(obj: Manifest) -> set[str]:
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences") or ()}


def _is_placeholder(pod: Manifest) -> bool:
    return annotation(pod, YUNIKORN_PLACEHOLDER) is not None
