"""Names of release 0.1.0 that nothing here needs, made from what has replaced them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.folders import listing_of
from pulumi_batchml.core.catalog.instance_types import InstanceType
from pulumi_batchml.core.catalog.offer import device_parts
from pulumi_batchml.core.jobs import family as today
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.gang_flags import gang_flags
from pulumi_batchml.core.jobs.status import status_of
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import NEURON
from pulumi_batchml.core.model.gang import Added
from pulumi_batchml.core.model.plan import Stages
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.scheduler import Scheduler
from pulumi_batchml.plan.render.operators import Site, known_operators
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import OperatorSpec


class _Members(type):
    """The families were an enum."""

    def __iter__(cls) -> Iterator[today.Family]:
        return iter(today.families())

    def __call__(cls, title: str) -> Any:
        return getattr(cls, title.upper())

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, today.Family)


Family = _Members("Family", (), {one.upper(): one for one in today.families()})
SCHEDULER_NAMES = {one: one.pod_name for one in today.families()}
POD_GROUP_KINDS = {one: list(one.group_kinds) for one in today.families() if one.group_kinds}
GANG_FLAGS = {program: one.flag for program, one in gang_flags().items()}
RAY_SCHEDULERS = {its.known_as: one for one, its in today.pairings_of("kuberay")}
NOT_FOR_KUBEFLOW = tuple(one.pod_name for one in today.families() if not one.makes_pod_groups)

lazy, uncollected = cached_property, nullcontext


def spark_family(name: str) -> today.Family | None:
    return today.family_known_as(name, "spark-operator")


def neuron_devices(machine: InstanceType) -> dict[str, int]:
    whole = {NEURON: machine.neuron_devices * UNIT} if machine.neuron_devices else {}
    return whole | device_parts(machine)


def outcome(job: Manifest) -> tuple[str | None, str]:
    status = status_of(job)
    causes = {"succeeded": "succeeded", "failed": "failed", "aborted": "suspended", None: None}
    return causes[status.outcome(job, or_closing=True)], status.message(job)


def lender_of(queue: Queue, snapshot: Snapshot) -> Queue:
    return snapshot.own_setup.lender_of(queue)


def render_data_operator(
    spec: OperatorSpec, scheduler: Scheduler, nodes: SystemNodesSpec, teams: Sequence[str]
) -> Stages:
    return known_operators()[spec.name].install(spec, Site(scheduler, nodes, teams, ()))


def render_trainer(
    spec: OperatorSpec, scheduler: Scheduler, nodes: SystemNodesSpec, priorities: Iterable[str]
) -> Stages:
    stages = () if spec.mode == "existing" else render_data_operator(spec, scheduler, nodes, ())
    return (*stages, known_operators()[spec.name].templates(spec, scheduler, priorities))


def candidates_in(folder: Path, exclude: Sequence[str]) -> tuple[list[Path], int]:
    listing = listing_of(folder, exclude)
    return listing.manifests, listing.others


def requesting(**requests: str) -> Manifest:
    return {"resources": {"requests": {key.replace("_", "-"): v for key, v in requests.items()}}}


def size_of(
    template: Manifest, init: Sequence[Manifest] = (), beside: Sequence[Manifest] = ()
) -> dict[str, int]:
    added = [*(Added(one, is_init=True) for one in init), *map(Added, beside)]
    return fields.size_of(template, added)
