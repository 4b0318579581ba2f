"""The checker beside the real controllers. BATCHML_SEEDS=0-99 runs more seeds than these."""

import os
import time
from collections import Counter
from dataclasses import dataclass
from itertools import chain

import pytest

from pulumi_batchml.commands.check.stack import best_of
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import label
from pulumi_batchml.core.model import labels
from pulumi_batchml.rehearsal.fleet import Fleet
from pulumi_batchml.rehearsal.timeline import Story
from tests.live.drawn import draw
from tests.live.platform import CONFIG, STALL_SECONDS, START_SECONDS
from tests.support.builders import view
from tests.support.waiting import becomes_true

pytestmark = pytest.mark.live

BEYOND_QUOTA = (21, 53, 54, 66)
"""Jobs that need more nodes than their quota, and that a queue which counts requests lets in."""
FIRST, _, LAST = os.environ.get("BATCHML_SEEDS", "0-9").partition("-")
SEEDS = list(dict.fromkeys(chain(range(int(FIRST), int(LAST or FIRST) + 1), BEYOND_QUOTA)))
AT_ONCE = 20


@dataclass
class Trial:
    drawn: object
    option: object
    job: dict | None = None
    """None if admission refused it."""

    def used(self, platform):
        """Its nodes by pool, once it is whole."""
        pods = platform.cluster.pods(self.job, "Running") if self.job else []
        if len(pods) < self.option.fit.gang.minimum:
            return None
        nodes = (platform.cluster.all_nodes.get(n) for n in {p["spec"]["nodeName"] for p in pods})
        return dict(Counter(label(node, labels.POOL) for node in nodes))

    def disagreement(self, platform):
        name, used = self.drawn.name, self.used(platform)
        if not self.option.fits:
            return None if used is None else f"cannot fit, and ran on {used}"
        predicted = dict(self.option.fit.nodes)
        launched = {pool: platform.launched(pool) for pool in predicted}
        due = predicted | {name: max(predicted[name], self.drawn.warm)}
        if (used, launched) != (predicted, due):
            return f"fits {predicted}, and ran on {used} of {launched}, {self.drawn.warm} warm"
        return None


@pytest.fixture(params=range(0, len(SEEDS), AT_ONCE))
def batch(request):
    return [draw(seed) for seed in SEEDS[request.param :][:AT_ONCE]]


@pytest.fixture
def changes(batch):
    pools, teams = ({d.name: getattr(d, part) for d in batch} for part in ("pool", "team"))
    return {"pools": CONFIG["pools"] | pools, "teams": teams}


def test_what_fits_starts_on_the_predicted_nodes_and_nothing_else_does(platform, batch, changes):
    spec, trials = platform.stack(changes).spec, []
    Fleet(platform.cluster, Story(print)).warm({drawn.name: drawn.warm for drawn in batch})
    for drawn in batch:
        option = best_of(view(spec, drawn.name).options(drawn.job, kind_of(drawn.job)))
        try:
            trials.append(Trial(drawn, option, platform.create(option.job)))
        except ApiError as error:
            assert "denied request" in str(error)  # noqa: PT017
            trials.append(Trial(drawn, option))

    fitting = [trial for trial in trials if trial.option.fits]
    assert 0 < len(fitting) < len(trials) or len(trials) < 10
    becomes_true(lambda: all(trial.used(platform) for trial in fitting), START_SECONDS)
    time.sleep(STALL_SECONDS)  # For the others to start, and for nodes that nobody needs to come.
    for trial in trials:
        print(trial.drawn.name, "fits" if trial.option.fits else "cannot fit", trial.used(platform))
    found = {trial.drawn.name: trial.disagreement(platform) for trial in trials}
    assert {name: problem for name, problem in found.items() if problem} == {}
