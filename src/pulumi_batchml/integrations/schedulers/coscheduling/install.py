"""The Coscheduling plugin of scheduler-plugins, as a second kube-scheduler."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from pulumi_batchml.core.cel import Check
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, manifest, without_none
from pulumi_batchml.core.kube.rbac import READ_VERBS, rules_for
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.images import ChartImage, Value
from pulumi_batchml.core.model.plan import Chart, Stages
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.gated import GatedScheduler
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.core.schedulers.support import Gap, Level, Promise, Support, may_evict
from pulumi_batchml.integrations.kinds.ray.read import GANG_LABEL
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.coscheduling.release import COSCHEDULING_RELEASE
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import SchedulerSpec

NAMESPACE = COSCHEDULING_RELEASE.namespace

_GROUP = "scheduling.x-k8s.io"
_PLUGINS = {
    "enabled": ["Coscheduling"],
    "disabled": ["PrioritySort", "DefaultPreemption", "NodeResourcesBalancedAllocation"],
}
_WEIGHTS = [{"name": name, "weight": n} for name, n in {GPU: 10, CPU: 1, MEMORY: 1}.items()]
_PLUGIN_CONFIG = [
    # One pod with no node fails the gang at once. Karpenter would not see those that wait for it.
    {
        "name": "Coscheduling",
        "args": {"permitWaitingTimeSeconds": 60, "podGroupRejectPercentage": 0},
    },
    # Packed and not spread, so that small jobs leave whole nodes for large ones.
    {
        "name": "NodeResourcesFit",
        "args": {"scoringStrategy": {"type": "MostAllocated", "resources": _WEIGHTS}},
    },
]
_ASKS_FOR_GROUP = Check(
    f"object.metadata.?labels[?'{GANG_LABEL}'].hasValue()",
    f"KubeRay would start this cluster's pods one by one. Fix: label it {GANG_LABEL}",
)


class Coscheduling(GatedScheduler):
    """Operators make its groups. It has no queues, and its ElasticQuotas preempt."""

    family = COSCHEDULING
    needs_queues = False
    trainer_policy = {"coscheduling": {"scheduleTimeoutSeconds": 60}}  # noqa: RUF012
    support = Support(
        Level.LIVE,
        refusals={
            "RayJob": "KubeRay makes no group for it, and never starts it",
            "SparkApplication": "its driver and executors would start one by one",
        },
        gaps=[
            Gap(
                Promise.STARTS,
                "keeps a RayCluster's first size as its minimum: one that has shrunk gets no new "
                "pod until it asks for that many again",
                operator="ray",
            ),
            may_evict("its plugins DefaultPreemption and CapacityScheduling are off"),
        ],
    )

    def install(
        self, nodes: SystemNodesSpec, queues: Sequence[Queue], version: str | None = None
    ) -> Stages:
        placed = {
            "nodeSelector": nodes.selector or None,
            "tolerations": nodes.tolerations or None,
            "priorityClassName": "system-cluster-critical",
        }
        values = {
            "scheduler": placed | {"resources": {"requests": {"cpu": "500m", "memory": "512Mi"}}},
            "controller": placed | {"resources": {"requests": {"cpu": "50m", "memory": "128Mi"}}},
            "plugins": _PLUGINS,
            "pluginConfig": _PLUGIN_CONFIG,
        }
        name, repository = "scheduler-plugins", "https://scheduler-plugins.sigs.k8s.io"
        version = version or COSCHEDULING_RELEASE.version
        images = tuple(
            ChartImage((Value(f"{part}/image", f"registry.k8s.io/{name}/{image}:v{version}"),))
            for part, image in {"scheduler": "kube-scheduler", "controller": "controller"}.items()
        )
        values = without_none(values)
        chart = Chart(name, NAMESPACE, name, repository, version, values, images=images)
        return (manifest("v1", "Namespace", NAMESPACE),), (chart,)

    def pick_queues(self, objects: Iterable[Manifest], names: Collection[str]) -> list[Manifest]:
        return []  # A team's namespace holds them.

    def pod_labels(self, queue: str) -> Mapping[str, str]:
        return {labels.QUEUE: queue}

    def job_labels(self, kind: JobKind, queue: str) -> Mapping[str, str]:
        return {GANG_LABEL: "true"} if kind.operator == "ray" else {}

    def guard_needs(self, spec: SchedulerSpec) -> GuardNeeds:
        clusters = dict.fromkeys(("RayCluster", "RayService"), _ASKS_FOR_GROUP)
        return GuardNeeds(
            scheduler_name=self.pod_name,
            group_annotation=None,
            queue_mark=("labels", labels.QUEUE),
            group_api=None,
            status_webhook=None,
            queue_gate=labels.QUOTA_GATE,
            gated_groups=f"{_GROUP}/v1alpha1",
            needs_nudges=True,
            demands=clusters | dict(self._refused()),
        )

    def member_rules(self) -> list[Manifest]:
        return rules_for({_GROUP: ["podgroups"]}, READ_VERBS)


PROVIDES = (Coscheduling(),)
