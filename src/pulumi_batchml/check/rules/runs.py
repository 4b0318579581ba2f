"""A job with what its commands tell their launchers, read once for all the rules on training."""

import re
from collections.abc import Callable
from functools import cached_property

from pulumi_batchml.check.analysis.launchers import Call, launcher_of
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.rule import Subjects
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.check.rules.training_facts import training_facts
from pulumi_batchml.core.jobs.torchrun import Launch, launch_in
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import GPU, container_requests
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role

TORCHRUN = "torchrun of PyTorch 1.10 to 2.14"
_PROGRAMS = re.compile(
    "torch|python|mpirun|mpiexec|horovodrun|accelerate|deepspeed|parallel|vllm|sglang"
)


class Run:
    """Its parts are read when they are asked for."""

    def __init__(self, gang: Gang) -> None:
        self.gang, self.entry, self.facts = gang, gang.entry, training_facts(gang)
        self.has_command = attempt(_names_a_program, gang) is not False
        """False where no command is worth reading."""

    @cached_property
    def torchruns(self) -> list[Launch]:
        roles = self.gang.roles if self.has_command else ()
        envs = ((role, {} if role.operator_env is None else role.operator_env) for role in roles)
        return [one for role, env in envs if not is_unknown(env) and (one := launch_in(role, env))]

    @cached_property
    def launchers(self) -> list[Call]:
        return [one for role in self.gang.roles if self.has_command and (one := launcher_of(role))]

    @cached_property
    def meetings(self) -> list[list[Launch]]:
        """The torchruns whose peers are all in the job, by the phase in which they run."""
        phases: dict[int, list[Launch]] = {}
        for one in self.torchruns:
            if self.facts.has_all_peers(self.gang, one.role):
                phases.setdefault(one.role.phase, []).append(one)
        return list(phases.values())

    def need_commands(self) -> None:
        """Undecided if a role that shows no torchrun may run one in a command not known yet."""
        seen = [one.role.name for one in self.torchruns]
        for role in (role for role in self.gang.roles if role.name not in seen):
            for word in main_container(role)[1].get("command") or ():
                known(word)

    def peers(self, role: Role) -> list[Role]:
        return [one for one in self.gang.roles if one.phase == role.phase]


def _names_a_program(gang: Gang) -> bool:
    containers = (one for role in gang.roles for one in role.pod_spec["containers"])
    return bool(_PROGRAMS.search(repr([(c.get("command"), c.get("args")) for c in containers])))


def _has_settings(run: Run) -> bool:
    has_env = any("env" in one for role in run.gang.roles for one in role.pod_spec["containers"])
    return run.has_command or has_env or run.facts.address(run.gang) is not None


def runs_that(holds: Callable[[Run], bool]) -> Subjects[Run]:
    """With those of which it is not known."""

    def chosen(snapshot: Snapshot) -> list[Run]:
        return [run for run in snapshot.once(runs) if attempt(holds, run) is not False]

    return when(lambda snapshot: snapshot.gangs, chosen)


runs = when(lambda snapshot: snapshot.gangs, lambda snapshot: [*map(Run, snapshot.gangs)])
torchruns = runs_that(lambda run: run.has_command and bool(run.torchruns))
with_settings = runs_that(_has_settings)


def gpus_of(role: Role) -> int:
    return role.requests.get(GPU, 0) // UNIT


def main_container(role: Role) -> tuple[int, Manifest]:
    """The first that has GPUs, or else the first."""
    containers: list[Manifest] = role.pod_spec["containers"]
    if len(containers) > 1:
        for index, container in enumerate(containers):
            if container_requests(container).get(GPU):
                return index, container
    return 0, containers[0]
