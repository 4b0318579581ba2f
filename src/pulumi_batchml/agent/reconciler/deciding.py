"""Deciding so that a fault which one job brings out stops only its own pool."""

import gc
from dataclasses import replace

from pulumi_batchml.agent.gate.actions import Decision
from pulumi_batchml.agent.gate.decision import decide
from pulumi_batchml.agent.gate.model import State
from pulumi_batchml.agent.reconciler.log import surviving


def decide_safely(state: State, now: float) -> Decision:
    # A decision leaves megabytes in cycles, which would stay for long if they were seen alive.
    gc.disable()
    try:
        with surviving("deciding"):
            return decide(state, now)
        return _pool_by_pool(state, now)
    finally:
        gc.collect(0)
        gc.enable()


def _pool_by_pool(state: State, now: float) -> Decision:
    whole = Decision(notes=dict(state.notes))
    for pool in {budget.pool for budget in state.budgets.values()}:
        budgets = {queue: one for queue, one in state.budgets.items() if one.pool == pool}
        gangs = {key: gang for key, gang in state.gangs.items() if gang.queue in budgets}
        with surviving(f"deciding for {pool}"):
            part = decide(replace(state, budgets=budgets, gangs=gangs), now)
            whole.admits += part.admits
            whole.evicts += part.evicts
            whole.ends += part.ends
            whole.restarts |= part.restarts
            whole.held |= part.held
            whole.spent += part.spent
            whole.stranded += part.stranded
            whole.waits |= part.waits
            whole.notes = {k: one for k, one in whole.notes.items() if k not in gangs} | part.notes
            whole.given_up |= part.given_up
            whole.use |= part.use
            whole.wake_at = min(whole.wake_at, part.wake_at)
    return whole
