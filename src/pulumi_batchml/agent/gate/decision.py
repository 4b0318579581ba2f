"""The gate's one decision."""

from pulumi_batchml.agent.gate.actions import Decision
from pulumi_batchml.agent.gate.model import State


def decide(state: State, now: float) -> Decision:
    raise NotImplementedError
