"""What a pool's reservations have to do with the nodes that it lacks."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property

from pulumi_batchml.check.analysis.node_class_status import absent_reservations
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause, counted
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.reserved_nodes import RESERVED, is_ending

_NODE_CLASS = ("karpenter.k8s.aws/v1", "EC2NodeClass")
_AWAIT_BLOCK = (
    "wait: the job starts once a block begins. If none is still to come, have an administrator add "
    "one to the pool's reservations; batchml doctor checks each"
)
_AWAIT_END = "wait: a GPU instance can take many minutes to end"


class Reservations:
    """Those of one pool. Karpenter lists only the active ones, and is silent about the rest."""

    def __init__(self, state: JobState, name: str | None, pool: Pool | None) -> None:
        self._state, self._name, self._pool = state, name, pool
        requirements = pool.requirements if pool and not pool.is_fake else ()
        self._bought_as = {
            value
            for one in requirements
            if (one["key"], one.get("operator")) == (labels.CAPACITY_TYPE, "In")
            for value in one["values"]
        }
        noted = pool.entry.annotations.get(labels.RESERVATIONS) if pool else None
        self._types: dict[str, str] = json.loads(noted or "{}")

    def none_usable(self) -> Answer | None:
        """For a pool that buys nothing else."""
        if self._bought_as != {RESERVED} or self._found is None:
            return None
        if any(one.get("state") != "expiring" for one in self._found.values()):
            return None
        ending = [
            f"{self._call([name])} ends at {one.get('endTime')}, and takes no new nodes"
            for name, one in self._found.items()
        ]
        evidence, missing = [*ending, *self.notes()], self._missing
        if missing and not self._are_blocks(missing):
            summary = (
                f"pool {self._name} launches only in {self._call(missing)}, which Karpenter does "
                "not find: an id is wrong, not shared with the account, or not active"
            )
            fix = "have an administrator run batchml doctor, and correct the pool's reservations"
            return Answer(Cause.MISCONFIGURED, summary, fix, evidence)
        if missing:
            summary = (
                f"pool {self._name} waits for {self._call(missing)}, which has not begun or has "
                "ended"
            )
        elif ending:
            summary = f"the last Capacity Block of pool {self._name} is about to end"
        else:
            return None
        return Answer(Cause.NO_CAPACITY, summary, _AWAIT_BLOCK, evidence)

    def nothing_on_offer(self, evidence: str) -> Answer | None:
        """What it likely means that Karpenter passes over a pool that buys nothing else."""
        names = list(self._found or self._types)
        if self._bought_as != {RESERVED} or not names:
            return None
        fix = "wait for its nodes to be free, or have the pool given another reservation"
        if self._found:
            reason = "has no free instance of the pool's type in its zone"
        elif self._are_blocks(names):
            reason, fix = "has not begun, has ended or is full", _AWAIT_BLOCK
        else:
            reason = "is full, or which Karpenter does not find"
            fix = "wait, and if it lasts have an administrator ask again, who can tell which"
        summary = f"pool {self._name} launches only in {self._call(names)}, which {reason}"
        return Answer(Cause.NO_CAPACITY, summary, fix, [evidence], is_certain=False)

    def still_ending(self, claims: Iterable[Manifest]) -> Answer | None:
        ending = (claim for claim in claims if is_ending(claim, self._state.now))
        evidence = [f"NodeClaim/{name_of(claim)} is ending" for claim in ending]
        if not evidence:
            return None
        summary = (
            f"pool {self._name} has {counted(len(evidence), 'reserved node')} still ending. "
            "Nothing else is bought meanwhile, and the job gets that capacity next"
        )
        return Answer(Cause.NODES_ENDING, summary, _AWAIT_END, evidence)

    def may_be_ending(self) -> Answer | None:
        """Karpenter writes no event on a pod whose NodeClaim was refused."""
        if not self._bought_as > {RESERVED}:
            return None
        summary = (
            f"Karpenter has picked no node for it, as happens while reserved nodes of pool "
            f"{self._name} are still ending. The job then gets that capacity next"
        )
        fix = f"{_AWAIT_END}. If it lasts, have an administrator ask again: Karpenter may be down"
        return Answer(Cause.NODES_ENDING, summary, fix, is_certain=False)

    def notes(self) -> list[str]:
        """Evidence of those that the node class names in vain."""
        return [
            f"EC2NodeClass/{name_of(self._node_class or {})} names {self._call([name])}, which its "
            "status.capacityReservations lacks"
            for name in self._missing
        ]

    @cached_property
    def _node_class(self) -> Manifest | None:
        if self._pool is None or RESERVED not in self._bought_as:
            return None
        name = self._pool.at("template", "spec", "nodeClassRef", "name")
        return self._state.reader.find(_NODE_CLASS, name)

    @cached_property
    def _found(self) -> dict[str, Manifest] | None:
        """By id. None if the user may not see them, or Karpenter has not looked yet."""
        if not status.is_true(self._node_class, "CapacityReservationsReady"):
            return None
        listed = dig(self._node_class, "status", "capacityReservations") or ()
        return {one["id"]: one for one in listed}

    @cached_property
    def _missing(self) -> list[str]:
        return [] if self._found is None else absent_reservations(self._node_class)

    def _are_blocks(self, names: Iterable[str]) -> bool:
        return all(self._types.get(name) == "capacity-block" for name in names)

    def _call(self, names: Sequence[str]) -> str:
        kind = "Capacity Block" if self._are_blocks(names) else "reservation"
        return f"{kind} {' or '.join(names)}"
