"""Rules about the spec of a Job, whoever makes it."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.refusals import filled_in
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.core.jobs.products import mappings
from pulumi_batchml.core.kube.inventory import Kind
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, spell
from pulumi_batchml.core.kube.unknown import is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations import registry

_MODES = ("NonIndexed", "Indexed")
_OF_INDEXES = ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy")
_RESTART: KeyPath = ("template", "spec", "restartPolicy")

Flaw = tuple[str, KeyPath, object]
"""What is wrong, and a field of the Job's spec with the value that mends it. None removes it."""


@dataclass(frozen=True)
class JobTemplates:
    """Kinds whose pod templates are each inside a Job's spec. A `rules` part may provide one."""

    kinds: tuple[Kind, ...]
    mode: str = "NonIndexed"
    restart_policy: str | None = None
    """Like `mode`, what a Job gets that states none."""
    sets_counts: bool = False
    """Whether its operator overwrites parallelism and completions."""


@functools.cache
def _templates() -> Mapping[Kind, JobTemplates]:
    return {kind: one for one in registry.provided("rules", JobTemplates) for kind in one.kinds}


def _with_jobs(snapshot: Snapshot) -> list[Gang]:
    every = (*snapshot.gangs, *snapshot.runtimes, *(fit.gang for fit in snapshot.ordinary_fits))
    kinds = _templates()
    return [g for g in every if g.entry.kind in kinds or any(e.kind in kinds for e in g.related)]


@rule("job-spec-valid", ERROR, when(lambda _: True, _with_jobs), KUBERNETES, decides_fit=True)
def spec_valid(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """The API server refuses a Job whose completion mode, restart policy and failure policy do not
    agree. A JobSet or a runtime with such a template is accepted, and then gets no Job. JobSet
    makes a Job Indexed and OnFailure unless it says otherwise.

    Fix: set the field that the finding names.
    """
    for role in gang.active_roles:
        holder, at = role.entry or gang.entry, role.path[:-1]
        if (made := _templates().get(holder.kind)) is None:
            continue
        is_timed = holder.reference.startswith("CronJob/")
        spec, whose = holder.at(*at), f"the Job of {role.name} " * (len(at) > 1)
        flaws = [*_of_mode(spec, made, is_timed), *_of_failure(spec, role, made)]
        for problem, path, value in flaws:
            field = spell(("spec", "jobTemplate") * is_timed + (*at, *path))
            doubt = filled_in(snapshot, str(path[-1]))
            yield fault(
                holder,
                f"{whose}{problem}, so the API server will refuse it"
                + f" unless {doubt}" * bool(doubt),
                f"remove {field}" if value is None else f"set {field} to {value}",
                (*at, *path),
                [gang.entry],
                error_if(not doubt),
            )


def _of_mode(spec: Manifest, made: JobTemplates, is_timed: bool) -> Iterator[Flaw]:
    stated, pods = spec.get("completionMode"), spec.get("parallelism")
    if (mode := stated or made.mode) not in _MODES:
        yield f"has the unknown completionMode {mode}", ("completionMode",), "Indexed"
    elif mode != "Indexed":
        for key in (key for key in _OF_INDEXES if spec.get(key) is not None):
            yield f"has {key} but is not Indexed", (key,), None
    # A Job with neither count gets 1 for both, but a CronJob's template is judged as it is.
    elif (
        spec.get("completions") is None and (pods is not None or is_timed) and not made.sets_counts
    ):
        problem = f"is Indexed{' by default' * (stated is None)} but has no completions"
        yield problem, ("completions",), "its parallelism" if is_unknown(pods) else pods or 1
    elif spec.get("maxFailedIndexes") is not None and spec.get("backoffLimitPerIndex") is None:
        yield "has maxFailedIndexes but no backoffLimitPerIndex", ("maxFailedIndexes",), None


def _of_failure(spec: Manifest, role: Role, made: JobTemplates) -> Iterator[Flaw]:
    stated, policy = role.pod_spec.get("restartPolicy"), spec.get("podFailurePolicy")
    restart = stated or made.restart_policy or "Always"
    has = f"has the restartPolicy {restart}{' by default' * (not stated)}"
    if restart not in ("Never", "OnFailure"):
        yield f"{has}, which no Job may have", _RESTART, "Never"
    elif policy is not None and restart != "Never":
        yield f"{has}, and a podFailurePolicy needs Never", _RESTART, "Never"
    if policy is None:
        return
    if spec.get("podReplacementPolicy") not in (None, "Failed"):
        problem = "replaces pods that are terminating, which a podFailurePolicy forbids"
        yield problem, ("podReplacementPolicy",), "Failed"
    pod = role.pod_spec
    names = [one.get("name") for one in (*pod["containers"], *(pod.get("initContainers") or ()))]
    for index, one in enumerate(mappings(dig(policy, "rules"))):
        at: KeyPath = ("podFailurePolicy", "rules", index)
        if one.get("action") == "FailIndex" and spec.get("backoffLimitPerIndex") is None:
            yield "has the action FailIndex but no backoffLimitPerIndex", (*at, "action"), "FailJob"
        if exits := one.get("onExitCodes"):
            yield from _of_exit_codes(exits, (*at, "onExitCodes"), names)


def _of_exit_codes(exits: Any, at: KeyPath, containers: list[Any]) -> Iterator[Flaw]:
    if (name := dig(exits, "containerName")) is not None and name not in containers:
        problem = f"judges the exit codes of {name}, which is none of its containers"
        yield problem, (*at, "containerName"), containers[0]
    codes = known(dig(exits, "values"))
    if isinstance(codes, list) and all(isinstance(known(code), int) for code in codes):
        valid = sorted(set(codes) - ({0} if exits.get("operator") == "In" else set()))
        if codes != valid:
            problem = "lists exit codes out of order, twice, or with 0 under In"
            yield problem, (*at, "values"), valid or [1]


PROVIDES = (After("pod-spec-valid", spec_valid), JobTemplates((("batch", "Job"),)))
