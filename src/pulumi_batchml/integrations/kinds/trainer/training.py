"""What Trainer tells the ranks of a TrainJob."""

from pulumi_batchml.check.rules.training_facts import Setting
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.jobset.training import JobSetFacts
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER

_PROCESSES = ("spec", "trainer", "numProcPerNode")


class _Trainer(JobSetFacts):
    def address(self, gang: Gang) -> Setting | None:
        """It is the same whatever the runtime calls its job and its subdomain."""
        if all(role.operator_env is None for role in gang.roles):
            return None
        return Setting("Trainer's address", f"{gang.name}-node-0-0.{gang.name}")

    def processes(self, gang: Gang, role: Role) -> Setting | None:
        if role.operator_env is None:
            return None
        stated = gang.entry.at(*_PROCESSES) or "auto"
        return Setting("trainer.numProcPerNode", stated, _PROCESSES)


PROVIDES = (_Trainer(TRAINER),)
