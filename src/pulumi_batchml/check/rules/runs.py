"""A job with what its commands tell their launchers, read once for all the rules on training."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pulumi_batchml.check.analysis.launchers import Call, launcher_of
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.check.rules.training_facts import training_facts
from pulumi_batchml.core.jobs.torchrun import Launch, launch_in
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import GPU, container_requests
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.gang import Gang, Role

TORCHRUN = "torchrun of PyTorch 1.10 to 2.14"


@dataclass(eq=False)
class Run:
    """Its parts are read when they are asked for."""

    gang: Gang

    def __post_init__(self) -> None:
        self.entry, self.facts = self.gang.entry, training_facts(self.gang)

    @cached_property
    def torchruns(self) -> list[Launch]:
        envs = ((r, {} if r.operator_env is None else r.operator_env) for r in self.gang.roles)
        return [one for role, env in envs if not is_unknown(env) and (one := launch_in(role, env))]

    @cached_property
    def launchers(self) -> list[Call]:
        return [one for role in self.gang.roles if (one := launcher_of(role))]

    @cached_property
    def meetings(self) -> list[list[Launch]]:
        """The torchruns whose peers are all in the job, by the phase in which they run."""
        phases: dict[int, list[Launch]] = {}
        for one in self.torchruns:
            if self.facts.has_all_peers(self.gang, one.role):
                phases.setdefault(one.role.phase, []).append(one)
        return list(phases.values())

    def peers(self, role: Role) -> list[Role]:
        return [one for one in self.gang.roles if one.phase == role.phase]


def _all(snapshot: Snapshot) -> list[Run]:
    return [Run(gang) for gang in snapshot.gangs]


def _with_torchrun(snapshot: Snapshot) -> Iterator[Run]:
    for run in snapshot.once(_all):
        if attempt(lambda one: bool(one.torchruns), run) is not False:
            yield run


runs = when(lambda snapshot: snapshot.gangs, _all)
torchruns = when(lambda snapshot: snapshot.gangs, lambda snapshot: [*_with_torchrun(snapshot)])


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
