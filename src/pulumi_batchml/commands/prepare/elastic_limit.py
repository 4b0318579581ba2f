"""Lowering an elastic job's maximum to its slot.

A scheduler with slots does not take back its word that a pod needs a node, so pods beyond a slot
can buy idle ones.
"""

import bisect
import copy
from collections.abc import Mapping

from pulumi_batchml.check.analysis.fit import GangFit, most_pods
from pulumi_batchml.core.jobs.fields import MAX_REPLICAS
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest


def capped(job: Manifest, kind: JobKind, fit: GangFit, nodes: Mapping[str, int]) -> Manifest:
    """A copy in which each role has as many pods above its minimum as the nodes hold for all."""
    steps = range(1, MAX_REPLICAS)
    more = bisect.bisect(steps, False, key=lambda step: not fit.stays_within(nodes, step))
    job = copy.deepcopy(job)
    for role in fit.gang.roles:
        if (pods := most_pods(role, more)) is not None and pods != most_pods(role):
            kind.cap(job, role, pods)
    return job
