"""Keeping a job off the Capacity Blocks that end before its time limit does."""

from collections.abc import Iterable, Mapping

from pulumi_batchml.agent.gate.actions import Wait
from pulumi_batchml.agent.gate.model import START_SECONDS, Block, Gang, Place, Supply
from pulumi_batchml.agent.gate.standing import Request, Standings
from pulumi_batchml.core.kube.duration import duration_text
from pulumi_batchml.core.model.reserved_nodes import RESERVED


class Blocks:
    """Those of one pool."""

    def __init__(self, pool: str, supply: Mapping[Place, Supply], standings: Standings) -> None:
        self._supply = {zone: one for (of, zone), one in supply.items() if of == pool}
        self._standings = standings

    def to_avoid(self, request: Request, zone: str | None) -> tuple[str, ...] | None:
        """As an admission has it. None if that would leave it nothing in that zone."""
        gang, supply = request.gang, self._supply.get(zone)
        if supply is None or supply.blocks is None or gang.stay is None:
            return ()
        run = request.joins or (gang.admission if request.is_paid and gang.started else None)
        if run and run.zone == zone:  # It goes on where it has begun.
            return run.avoids
        needed = START_SECONDS + gang.stay
        short = [b.id for b in supply.blocks if self._standings.is_past(b.drained_at - needed)]
        if len(short) < len(supply.blocks):
            return tuple(short)
        # Karpenter takes a pod that rules out every id to rule out the instance type.
        return (RESERVED,) if supply.buys_others else None

    def nodes_of(self, zone: str | None, avoids: Iterable[str]) -> set[str]:
        avoided = (b for b in self._blocks_in([zone]) if {b.id, RESERVED} & {*avoids})
        return {node for block in avoided for node in block.nodes}

    def outlasted_by(self, gang: Gang, zones: Iterable[str | None]) -> Wait:
        limit = f"its time limit of {duration_text(gang.limit or 0)}"
        last = max(self._blocks_in(zones), key=lambda block: block.drained_at, default=None)
        if last is None:
            message = f"It waits for a Capacity Block to begin that is long enough for {limit}."
            return Wait("outlasts-block", message)
        message = f"Capacity Block {last.id} ends too soon for {limit}, and it has no other nodes."
        return Wait("outlasts-block", message, until=last.drained_at)

    def _blocks_in(self, zones: Iterable[str | None]) -> list[Block]:
        return [block for zone in zones for block in self._supply.get(zone, Supply()).blocks or ()]
