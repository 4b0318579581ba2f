"""Writing the platform's settings into KubeRay's kinds."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.core.jobs.family import copied_keys, family_known_as, pairings_of, queue_keys
from pulumi_batchml.core.jobs.fields import FieldError
from pulumi_batchml.core.jobs.kind import AdmissionView, JobKind, PodPart
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.timed import BareTimedKind
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest, branch, dig, discard
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.ray import read as ray
from pulumi_batchml.integrations.kinds.ray.keys import LONGEST_CRON_NAME, RUN_OF_RAY_CLUSTER

_LABELS, _ANNOTATIONS = ("metadata", "labels"), ("metadata", "annotations")
_HEAD = ("headGroupSpec", "template")
_SUBMITTER = "submitterPodTemplate"


@dataclass(frozen=True)
class RayKind(JobKind):
    """They differ in where they keep the cluster, and a RayJob ends."""

    kind: str
    is_lasting: bool

    api_version = "ray.io/v1"
    older_versions = ("ray.io/v1alpha1",)
    operator = "ray"
    alternative = "RayCluster"
    runs_ranks = False

    @property
    def has_one_gang(self) -> bool:  # type: ignore[override]
        """A RayService runs two clusters during an upgrade."""
        return self.kind != "RayService"

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        return ray.read_ray(entry, around)

    def convert(self, job: Manifest) -> None:
        spec = job["spec"]
        if spec.get("serveConfig"):
            problem = "is no longer read by KubeRay; rewrite it as serveConfigV2"
            raise FieldError(("spec", "serveConfig"), problem)
        if spec.get("runtimeEnv") and not spec.get("runtimeEnvYAML"):
            try:  # It is JSON, and so YAML.
                spec["runtimeEnvYAML"] = base64.b64decode(str(spec.pop("runtimeEnv"))).decode()
            except ValueError:
                problem = "is not base64; write it out as runtimeEnvYAML"
                raise FieldError(("spec", "runtimeEnv"), problem) from None

    def spell_out(self, job: Manifest) -> None:
        entry = Entry(job)
        cluster = None if ray.borrows_cluster(entry) else entry.at(*ray.CLUSTER_PATHS[self.kind])
        for group in dig(cluster, "workerGroupSpecs") or ():
            # KubeRay clamps this when it makes pods, but not when it sizes their group.
            most = ray.NO_MAXIMUM if group.get("maxReplicas") is None else group["maxReplicas"]
            asked = group.get("replicas") or 0
            if (real := min(max(asked, group.get("minReplicas") or 0), most)) != asked:
                group["replicas"] = real
        if not self.is_lasting:
            _write_submitter(job, dig(cluster, *_HEAD, "spec", "containers", 0, "image"))

    def cap(self, job: Manifest, role: Role, pods: int) -> None:
        group = dig(job, *role.path[:-1])
        group["maxReplicas"] = pods // (group.get("numOfHosts") or 1)

    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        self.dequeue(job)
        family = family_known_as(scheduler, ray.RAY)
        if family is None or (key := family.pairing(ray.RAY).queue_key) is None:
            super().enqueue(job, scheduler, queue)
            return
        branch(job, *_LABELS)[key] = queue
        # Once the cluster has gone, a copy of the head's pod clears Redis, outside the PodGroup.
        cluster = dig(job, *ray.CLUSTER_PATHS[self.kind])
        has_redis = dig(cluster, "gcsFaultToleranceOptions") is not None
        if cluster and (has_redis or dig(job, *_ANNOTATIONS, "ray.io/ft-enabled")):
            section, mark = family.queue_mark
            branch(cluster, *_HEAD, "metadata", section)[mark] = queue

    def dequeue(self, job: Manifest) -> None:
        # The task groups that KubeRay writes leave out its sidecars, and all but minReplicas.
        discard(job, _LABELS, ray.GANG_LABEL, ray.PRIORITY_LABEL)
        discard(job, _ANNOTATIONS, *copied_keys(ray.RAY))
        for family, pairing in pairings_of(ray.RAY):
            discard(job, _LABELS, *pairing.job_labels)
            if pairing.queue_key:
                section, mark = family.queue_mark
                discard(job, (*ray.CLUSTER_PATHS[self.kind], *_HEAD, "metadata", section), mark)

    def set_priority(self, job: Manifest, priority_class: str) -> None:
        branch(job, *_LABELS)[ray.PRIORITY_LABEL] = priority_class

    def run_mark(self, job: Manifest) -> str:
        if ray.submission_mode(Entry(job)) != "K8sJobMode":
            return labels.RUN_OF_OWNER
        # The submitter has another owner, and knows its cluster only by that Service's name.
        path = (*ray.CLUSTER_PATHS[self.kind], "headGroupSpec", "headService", "metadata", "name")
        if dig(job, *path):
            problem = "keeps the submitter from joining its gang; remove it, or use SidecarMode"
            raise FieldError(path, problem)
        return RUN_OF_RAY_CLUSTER

    def restarts_on_change(self, job: Manifest) -> bool:
        is_recreated = dig(job, "spec", "upgradeStrategy", "type") == "Recreate"
        return self.kind == "RayService" or (self.is_lasting and is_recreated)

    def set_lifecycle(self, job: Manifest) -> None:
        # KubeRay refuses this beside deletion rules.
        if not (self.is_lasting or dig(job, "spec", "deletionStrategy")):
            job["spec"]["shutdownAfterJobFinishes"] = True

    def pod_parts(self, job: Manifest) -> Iterator[PodPart]:
        path = (*ray.CLUSTER_PATHS[self.kind], "autoscalerOptions", "securityContext")
        if (context := dig(job, *path)) is not None:
            yield PodPart(path, ("spec", "containers", 0, "securityContext"), context)

    def admission_view(self) -> AdmissionView:
        cluster = "object" + "".join(f".?{key}" for key in ray.CLUSTER_PATHS[self.kind])
        pods = (
            "g.?suspend.orValue(false) ? 0 : g.?numOfHosts.orValue(1) * "
            "[g.?replicas.orValue(0), g.?minReplicas.orValue(0)].max()"
        )
        roles = [
            f"[dyn({cluster}.?headGroupSpec.orValue({{}}))]",
            f"{cluster}.?workerGroupSpecs.orValue([]).map(g, "
            f"dyn({{'replicas': dyn({pods}), 'template': dyn(g.template)}}))",
        ]
        if not self.is_lasting:
            template = "object.?spec.?submitterPodTemplate.orValue({'spec': {}})"
            roles.append(
                "(object.?spec.?submissionMode.orValue('K8sJobMode') == 'K8sJobMode' ? "
                f"[dyn({{'template': dyn({template})}})] : [])"
            )
        context = f"{cluster}.?autoscalerOptions.?securityContext.orValue({{}})"
        autoscaler = f"{{'name': dyn('autoscaler'), 'securityContext': dyn({context})}}"
        keys = queue_keys(ray.RAY)
        return AdmissionView(
            queue=" + ".join(f"object.metadata.?labels[?'{key}'].orValue('')" for key in keys),
            queue_field=f"the label {' or '.join(keys)}",
            roles=" + ".join(roles),
            default_scheduler="''",
            counts_limits="true",
            priority_class=f"object.metadata.?labels[?'{ray.PRIORITY_LABEL}'].orValue('')",
            other_templates=f"[dyn([{{'spec': {{'containers': [{autoscaler}]}}}}])]",
        )


def _write_submitter(job: Manifest, image: object) -> None:
    """As KubeRay would, with the head's image, so that both have one version of Ray."""
    spec = job["spec"]
    is_ours = dig(spec, _SUBMITTER, *_ANNOTATIONS, labels.DERIVED) is not None
    if ray.submission_mode(Entry(job)) != "K8sJobMode":
        if is_ours:
            del spec[_SUBMITTER]
    elif is_ours:
        spec[_SUBMITTER]["spec"]["containers"][0]["image"] = image
    elif not spec.get(_SUBMITTER):
        resources = {
            "requests": dict(ray.SUBMITTER_REQUESTS),
            "limits": {"cpu": "1", "memory": "1Gi"},
        }
        container = {"name": "ray-job-submitter", "image": image, "resources": resources}
        spec[_SUBMITTER] = {
            "metadata": {"annotations": {labels.DERIVED: "true"}},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        }


RAY_KINDS = (RayKind("RayCluster", True), RayKind("RayJob", False), RayKind("RayService", True))

RAY_CRON_JOB = BareTimedKind("RayCronJob", RAY_KINDS[1], ("spec", "jobTemplate"), LONGEST_CRON_NAME)

PROVIDES = (*RAY_KINDS, RAY_CRON_JOB)
