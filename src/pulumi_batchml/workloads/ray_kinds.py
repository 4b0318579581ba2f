"""Writing the platform's settings into KubeRay's three kinds."""

from dataclasses import dataclass

from pulumi_batchml.kube.inventory import Entry
from pulumi_batchml.kube.objects import Manifest, branch, dig, discard
from pulumi_batchml.model import families as keys
from pulumi_batchml.model import marks
from pulumi_batchml.model.gang import Gang
from pulumi_batchml.workloads import ray
from pulumi_batchml.workloads.fields import FieldError
from pulumi_batchml.workloads.kind import AdmissionView, JobKind
from pulumi_batchml.workloads.surroundings import Surroundings

_LABELS, _ANNOTATIONS = ("metadata", "labels"), ("metadata", "annotations")
_SUBMITTER_RESOURCES = {
    "requests": {"cpu": "500m", "memory": "200Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}


@dataclass(frozen=True)
class RayKind(JobKind):
    """They differ in where they keep the cluster, and a RayJob ends."""

    kind: str
    is_lasting: bool

    api_version = "ray.io/v1"
    operator = "ray"

    @property
    def plural(self) -> str:  # type: ignore[override]
        return f"{self.kind.lower()}s"

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        return ray.read_ray(entry, around)

    def spell_out(self, job: Manifest) -> None:
        entry = Entry(job)
        cluster = None if ray.borrows_cluster(entry) else entry.at(*ray.CLUSTER_PATHS[self.kind])
        for group in dig(cluster, "workerGroupSpecs") or ():
            # KubeRay clamps this when it makes pods, but not when it sizes their group.
            most = ray.NO_MAXIMUM if group.get("maxReplicas") is None else group["maxReplicas"]
            asked = group.get("replicas") or 0
            if (real := min(max(asked, group.get("minReplicas") or 0), most)) != asked:
                group["replicas"] = real
        if ray.submission_mode(entry) == "K8sJobMode" and not entry.at(
            "spec", "submitterPodTemplate"
        ):
            image = dig(cluster, "headGroupSpec", "template", "spec", "containers", 0, "image")
            resources = {key: dict(amounts) for key, amounts in _SUBMITTER_RESOURCES.items()}
            container = {"name": "ray-job-submitter", "image": image, "resources": resources}
            pod = {"restartPolicy": "Never", "containers": [container]}
            job["spec"]["submitterPodTemplate"] = {"spec": pod}

    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        self.dequeue(job)
        branch(job, *_LABELS)[ray.QUEUE_LABEL] = queue

    def dequeue(self, job: Manifest) -> None:
        # The task groups that KubeRay writes leave out its sidecars, and all but minReplicas.
        for_yunikorn = (ray.GANG_LABEL, keys.YUNIKORN_APP_ID, keys.YUNIKORN_QUEUE)
        discard(job, _LABELS, ray.QUEUE_LABEL, ray.PRIORITY_LABEL, keys.KAI_QUEUE, *for_yunikorn)
        discard(job, _ANNOTATIONS, keys.YUNIKORN_TASK_GROUPS)

    def set_priority(self, job: Manifest, priority_class: str) -> None:
        branch(job, *_LABELS)[ray.PRIORITY_LABEL] = priority_class

    def run_mark(self, job: Manifest) -> str:
        if ray.submission_mode(Entry(job)) != "K8sJobMode":
            return marks.RUN_OF_OWNER
        # The submitter has another owner, and knows its cluster only by that Service's name.
        path = (*ray.CLUSTER_PATHS[self.kind], "headGroupSpec", "headService", "metadata", "name")
        if dig(job, *path):
            problem = "keeps the submitter from joining its gang; remove it, or use SidecarMode"
            raise FieldError(path, problem)
        return marks.RUN_OF_RAY_CLUSTER

    def set_lifecycle(self, job: Manifest) -> None:
        # KubeRay refuses this beside deletion rules.
        if not (self.is_lasting or dig(job, "spec", "deletionStrategy")):
            job["spec"]["shutdownAfterJobFinishes"] = True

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
            template = "object.spec.?submitterPodTemplate.orValue({'spec': {}})"
            roles.append(
                "(object.spec.?submissionMode.orValue('K8sJobMode') == 'K8sJobMode' ? "
                f"[dyn({{'template': dyn({template})}})] : [])"
            )
        return AdmissionView(
            queue=f"object.metadata.?labels[?'{ray.QUEUE_LABEL}'].orValue('')",
            queue_field=f"the label {ray.QUEUE_LABEL}",
            roles=" + ".join(roles),
            default_scheduler="''",
            counts_limits="true",
        )


RAY_KINDS = (RayKind("RayCluster", True), RayKind("RayJob", False), RayKind("RayService", True))
