"""Volcano."""

import json
from collections.abc import Iterator

import yaml

from pulumi_batchml.guard.needs import GuardNeeds
from pulumi_batchml.kube.objects import (
    ADMISSION_V1,
    Manifest,
    annotation,
    api_group,
    dig,
    label,
    manifest,
    without_none,
)
from pulumi_batchml.kube.resources import GPU, format_resources, parse_resources
from pulumi_batchml.model import marks, versions
from pulumi_batchml.model.plan import WAIT_FOR, Chart, Item, Wait
from pulumi_batchml.model.queue import Queue
from pulumi_batchml.schedulers.scheduler import Scheduler
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import SchedulerSpec

NAMESPACE = "volcano-system"
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"

_GROUP = "scheduling.volcano.sh"
_GATES_FEATURE = "SchedulingGatesQueueAdmission=true"
_EVICTING_ACTIONS = {"preempt", "reclaim", "shuffle", "gangpreempt", "gangreclaim"}

# No overcommit plugin, which judges a gang by the nodes that exist, and no action that evicts.
# Pods are packed and not spread, so that small jobs leave whole nodes for large ones.
_CONFIG = {
    "actions": "enqueue, allocate, backfill",
    "tiers": [
        {"plugins": [{"name": "priority"}, {"name": "gang"}, {"name": "conformance"}]},
        {
            "plugins": [
                {"name": "drf"},
                {"name": "predicates"},
                {"name": "capacity"},
                {
                    "name": "nodeorder",
                    "arguments": {"leastrequested.weight": 0, "balancedresource.weight": 0},
                },
                {
                    "name": "binpack",
                    "arguments": {
                        "binpack.weight": 10,
                        "binpack.resources": GPU,
                        f"binpack.resources.{GPU}": 10,
                    },
                },
            ]
        },
    ],
}


class Volcano(Scheduler):
    """Flat queues whose guarantee equals their ceiling, under the capacity plugin."""

    name = "volcano"
    training_operator_flag = "volcano"

    def install(self, nodes: SystemNodesSpec) -> tuple[tuple[Item, ...], ...]:
        custom = {
            "scheduler_config_override": yaml.safe_dump(_CONFIG, sort_keys=False),
            "scheduler_feature_gates": _GATES_FEATURE,
            "webhooks_namespace_selector_expressions": [{"key": marks.TEAM, "operator": "Exists"}],
            "default_ns": nodes.selector or None,
            "default_tolerations": nodes.tolerations or None,
            "scheduler_resources": {"requests": {"cpu": "500m", "memory": "512Mi"}},
            "controller_resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
            "admission_resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        }
        chart = Chart(
            release=self.name,
            namespace=NAMESPACE,
            chart="volcano",
            repository="https://volcano-sh.github.io/helm-charts",
            version=versions.VOLCANO,
            values={"custom": without_none(custom)},
        )
        # Its admission pod has no readiness probe, so Helm returns before queues are accepted.
        admission = Wait(
            ADMISSION_V1,
            "ValidatingWebhookConfiguration",
            "volcano-admission-service-queues-validate",
            "jsonpath={.webhooks[0].clientConfig.caBundle}",
        )
        return (manifest("v1", "Namespace", NAMESPACE),), (chart,), (admission,)

    def render_queue(self, queue: Queue) -> Manifest:
        # Without a guarantee, Volcano bounds a queue by the nodes that exist now.
        return manifest(
            f"{_GROUP}/v1beta1",
            "Queue",
            queue.name,
            labels=without_none({marks.POOL: queue.pool, marks.TEAM: queue.team}),
            annotations={
                marks.QUEUE_NODES: json.dumps(queue.nodes),
                WAIT_FOR: "jsonpath={.status.state}=Open",
            },
            spec={
                "reclaimable": False,
                "capability": format_resources(queue.ceiling),
                "deserved": format_resources(queue.deserved),
                "guarantee": {"resource": format_resources(queue.assured)},
            },
        )

    def read_queue(self, obj: Manifest) -> Queue | None:
        if (api_group(obj), obj.get("kind")) != (_GROUP, "Queue"):
            return None
        return Queue(
            name=obj["metadata"]["name"],
            ceiling=parse_resources(dig(obj, "spec", "capability")),
            assured=parse_resources(dig(obj, "spec", "guarantee", "resource")),
            deserved=parse_resources(dig(obj, "spec", "deserved")),
            pool=label(obj, marks.POOL),
            team=label(obj, marks.TEAM),
            nodes=json.loads(annotation(obj, marks.QUEUE_NODES) or "{}"),
        )

    def config_faults(self, chart: Chart) -> Iterator[tuple[str, str]]:
        if chart.release != self.name:
            return
        if _GATES_FEATURE not in str(dig(chart.values, "custom", "scheduler_feature_gates")):
            yield "would never lift the guard's queue gates", f"keep the gate {_GATES_FEATURE}"
        try:
            config = yaml.safe_load(dig(chart.values, "custom", "scheduler_config_override") or "")
            actions = {action.strip() for action in config["actions"].split(",")}
            plugins = {plugin["name"] for tier in config["tiers"] for plugin in tier["plugins"]}
        except (yaml.YAMLError, TypeError, KeyError, AttributeError):
            yield (
                "has no valid config, and the built-in one admits no gang from zero nodes",
                "give scheduler_config_override as text, with actions and tiers",
            )
            return
        if "overcommit" in plugins:
            yield "has the overcommit plugin, which admits no gang from zero nodes", "remove it"
        for action in sorted(actions & _EVICTING_ACTIONS):
            yield f"has the action {action}, which evicts running pods", "remove it"
        for name in sorted({"enqueue", "allocate"} - actions | {"gang", "capacity"} - plugins):
            yield f"lacks {name}, so gangs would not start whole within a quota", "put it back"

    def guard_needs(self, spec: SchedulerSpec) -> GuardNeeds:
        return GuardNeeds(
            scheduler_name=self.name,
            group_annotation="scheduling.k8s.io/group-name",
            queue_annotation=f"{_GROUP}/queue-name",
            group_api=_GROUP,
            queue_gate=QUEUE_GATE if spec.lifts_gates else None,
        )

    def member_rules(self) -> list[Manifest]:
        verbs = ["get", "list", "watch"]
        return [{"apiGroups": [_GROUP], "resources": ["podgroups"], "verbs": verbs}]
