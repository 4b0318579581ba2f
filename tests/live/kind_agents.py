"""Switches off what the reconciler knows of each kind's operator."""

import json

from pulumi_batchml.agent.reconciler.jobs import kinds_in
from pulumi_batchml.core.model import labels
from tests.live.controllers import redeployed

FLAG = "--job-kinds="


def _forgetting(word):
    if not word.startswith(FLAG):
        return word
    return FLAG + json.dumps([kind._replace(agent="") for kind in kinds_in(word[len(FLAG) :])])


def without_kind_agents(platform, *, when=True):
    """It then deletes pods and nothing more, and sets no room aside."""
    return redeployed(
        platform,
        labels.RECONCILER,
        labels.SYSTEM_NAMESPACE,
        lambda words: list(map(_forgetting, words)),
        when=when,
    )
