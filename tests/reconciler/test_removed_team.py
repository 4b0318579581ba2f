"""A namespace that was kept when its team was removed, with its budgets still on it."""

from contextlib import closing

from pulumi_batchml.core.model import labels
from tests.reconciler.running import Running
from tools.mock_platform import rendered


def sharing(nodes, *teams):
    pool = {"instanceTypes": ["p5.48xlarge"], "maxNodes": nodes, "sharedBy": list(teams)}
    return rendered({"pools": {"h100": pool}, "teams": {team: {} for team in teams}})


def test_its_budget_is_ignored_and_its_gangs_may_only_finish(tmp_path):
    before = sharing(2, "alpha", "old")
    with closing(Running(tmp_path, objects=before)) as running:
        running.start("only")
        left = running.submit("old", "left", 2)
        running.until(lambda: running.is_in(left))

        running.api.remove(before[f"old/RoleBinding/{labels.JOBS_ROLE}"])
        running.install(sharing(6, "alpha"))
        large = running.submit("alpha", "large", 3)
        running.until(lambda: running.is_in(large))

        late, behind = running.submit("old", "late", 1), running.submit("alpha", "behind", 2)
        running.until(lambda: running.waits(late) and running.waits(behind))
        assert [one.cause for one in running.waits(late)] == ["no-budget"]
        assert "PyTorchJob old/left" in running.waits(behind)[0].on
