"""Rules about what Karmada does with Volcano's Job."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.integrations.karmada import analysis as karmada
from pulumi_batchml.integrations.karmada.analysis import KARMADA, Propagation, propagations


@rule("karmada-volcano-task-min", WARNING, propagations, KARMADA)
def volcano_task_minimum(policy: Propagation, snapshot: Snapshot) -> Iterator[Fault]:
    """The built-in interpreter sizes a Volcano task by its minAvailable, or as one pod, and the
    control plane has no webhook to fill that in.

    Fix: give each task its minAvailable.
    """
    if not policy.target[0].startswith("batch.volcano.sh/"):
        return
    for gang in (
        policy.gangs
        if karmada.COMPONENTS not in karmada.custom_operations(policy.target, snapshot)
        else ()
    ):
        unsized = [r for r in gang.roles if gang.entry.at(*r.path[:-1], "minAvailable") is None]
        for role in [role for role in unsized if role.replicas > 1][:1]:
            problem = f"has {role.replicas} pods in task {role.name}, which Karmada sizes as 1"
            fix = f"set that task's minAvailable to {role.replicas}"
            yield gang_fault(gang, problem, fix, role.path[:-1], [policy.entry])


PROVIDES = (After("karmada-autoscaler-retain", volcano_task_minimum),)
