"""What Trainer tells the ranks of a TrainJob."""

from pulumi_batchml.check.rules.training_facts import ROOTS_KEYS, Setting, Ssh, role_named
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.jobset.training import JobSetFacts
from pulumi_batchml.integrations.kinds.trainer.read import STEP, TRAINER, is_trainer

_PROCESSES = ("spec", "trainer", "numProcPerNode")
_KEYS = ("spec", "mlPolicy", "mpi", "sshAuthMountPath")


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

    def ssh(self, gang: Gang) -> Ssh | None:
        launcher, node = role_named(gang, "launcher"), role_named(gang, "node")
        if not (launcher and node and node.entry) or node.entry.at(*_KEYS[:-1]) is None:
            return None
        is_patched = "securityContext" in repr(gang.entry.at("spec", "runtimePatches"))
        folder = None if is_patched else node.entry.at(*_KEYS) or ROOTS_KEYS
        return Ssh(launcher, node, folder, ".".join(_KEYS), _KEYS, is_for_group=True)

    def imposed_command(self, gang: Gang, role: Role) -> Setting | None:
        key = next((k for k in ("command", "args") if gang.entry.at("spec", "trainer", k)), None)
        if not (key and role.entry and is_trainer(role, role.entry)):
            return None
        fix = f"keep the label {STEP} only on the job launcher of {role.entry.reference}"
        return Setting(f"trainer.{key}", fix, ("spec", "trainer", key))


PROVIDES = (_Trainer(TRAINER),)
