"""What Volcano needs of a cluster."""

from collections.abc import Iterator

from pulumi_batchml.commands.doctor.interfaces import SchedulerChecks
from pulumi_batchml.commands.doctor.result import Result, problem, some, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import dig, label, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API, VOLCANO_GATES_FEATURE
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO


class VolcanoChecks(SchedulerChecks):
    def as_existing(self, target: Target, found: Controller) -> Result:
        needs_feature = target.spec.scheduler.lifts_gates and not target.spec.has_gate
        if needs_feature and not found.gate(VOLCANO_GATES_FEATURE, False):
            detail = f"Volcano lacks the gate {VOLCANO_GATES_FEATURE}, so pods would stay gated"
            return problem(detail, "turn it on, or remove scheduler.queueGates")
        return super().as_existing(target, found)

    def for_neighbours(self, target: Target) -> Iterator[Result]:
        groups = target.objects(VOLCANO_API, "PodGroup")
        live = (one for one in groups if dig(one, "status", "phase") != "Completed")
        used = {dig(group, "spec", "queue") for group in live}
        exposed = [
            name_of(queue)
            for queue in target.objects(VOLCANO_API, "Queue")
            if name_of(queue) in used
            and not label(queue, labels.POOL)
            and not dig(queue, "spec", "guarantee", "resource")
        ]
        if exposed:
            yield warning(
                "Volcano takes the teams' guarantees out of what other queues may use, even while "
                f"the pools have no nodes, so new jobs may never start in {some(exposed)}",
                "give each of those queues a spec.guarantee for what it needs",
            )


PROVIDES = (VolcanoChecks(VOLCANO, crd="queues.scheduling.volcano.sh", webhook_ports=(8443,)),)
