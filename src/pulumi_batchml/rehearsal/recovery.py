"""Whether a gang that lost a rank started again whole, once, and on the nodes that it had."""

from collections.abc import Mapping

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.model import labels
from pulumi_batchml.rehearsal.report import Outcome, counted

Pods = Mapping[str, Manifest]
"""Those that run, by uid."""


class Recovery:
    """From the pods that ran before the fault, and all that have run since."""

    def __init__(self, before: Pods, lost_node: str | None = None, is_judged: bool = True) -> None:
        self.before, self._lost_node, self._is_judged = before, lost_node, is_judged
        self._now: Pods = before
        self._new: set[str] = set()

    def follow(self, running: Pods) -> None:
        self._now = running
        self._new |= running.keys() - self.before.keys()

    @property
    def survivors(self) -> int:
        """The pods that have run on as if nothing had happened."""
        return sum(
            uid in self.before and _restarts(pod) == _restarts(self.before[uid])
            for uid, pod in self._now.items()
        )

    def problem(self, pool: str) -> tuple[Outcome, str] | None:
        """Once it runs again."""
        if not self._is_judged:
            return None
        if self.survivors:
            text = f"{self.survivors} of its {counted(len(self.before), 'pod')} did not restart"
            return Outcome.RESTARTED_IN_PART, text
        if again := len(self._new - self._now.keys()):
            return Outcome.RESTARTED_TWICE, f"{counted(again, 'pod')} restarted a second time"
        had, has = _nodes(self.before, pool), _nodes(self._now, pool)
        # Small pods may be packed more tightly than they were.
        left = had - has - {self._lost_node}
        if left and len(has - had) > (self._lost_node in had):
            return Outcome.LOST_ITS_NODES, f"restarted without {len(left)} of the nodes that it had"
        return None


def _nodes(pods: Pods, pool: str) -> set[str]:
    """Its helpers' nodes are shared, and none is kept for it."""
    own = (pod for pod in pods.values() if dig(pod, "spec", "nodeSelector", labels.POOL) == pool)
    return {pod["spec"]["nodeName"] for pod in own}


def _restarts(pod: Manifest) -> int:
    return sum(one["restartCount"] for one in pod["status"].get("containerStatuses") or ())
