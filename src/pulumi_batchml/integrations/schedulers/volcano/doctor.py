"""What Volcano needs of a cluster."""

from pulumi_batchml.commands.doctor.interfaces import SchedulerChecks
from pulumi_batchml.commands.doctor.result import Result, problem
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATES_FEATURE
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO


class VolcanoChecks(SchedulerChecks):
    def as_existing(self, target: Target, found: Controller) -> Result:
        if target.spec.scheduler.lifts_gates and not found.gate(VOLCANO_GATES_FEATURE, False):
            detail = f"Volcano lacks the gate {VOLCANO_GATES_FEATURE}, so pods would stay gated"
            return problem(detail, "turn it on, or remove scheduler.queueGates")
        return super().as_existing(target, found)


PROVIDES = (VolcanoChecks(VOLCANO, crd="queues.scheduling.volcano.sh", webhook_ports=(8443,)),)
