from contextlib import ExitStack, closing
from functools import cache

import pytest

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import all_programs
from tests.live.build import why_unavailable
from tests.live.neighbour import Neighbour
from tests.live.platform import Platform


@pytest.fixture
def scheduler():
    """Tests that are marked `on_both` replace this."""
    return "volcano"


@pytest.fixture
def changes():
    """A merge patch for the stack, which a module may replace."""
    return {}


class Sandboxes:
    """Gives each scheduler's sandbox. Only one runs at a time, since each takes gigabytes."""

    def __init__(self, folders):
        self._folders, self._running, self._platform = folders, ExitStack(), None
        self._why_unavailable = cache(why_unavailable)

    def __call__(self, scheduler):
        if scheduler == "yunikorn" and (reason := self._why_unavailable(scheduler)):
            pytest.skip(reason.splitlines()[0])
        if self._platform is None or self._platform.scheduler != scheduler:
            self.close()
            home, programs = SandboxHome(self._folders.mktemp("live")), all_programs()
            self._running.enter_context(lifecycle.started(home, programs))
            self._platform = platform = Platform(home, programs, scheduler)
            platform.neighbour = Neighbour(platform)
        return self._platform

    def close(self):
        if self._platform and self._platform.cluster:
            self._platform.cluster.close()
        self._platform = None
        self._running.close()


@pytest.fixture(scope="session")
def sandboxes(tmp_path_factory):
    with closing(Sandboxes(tmp_path_factory)) as sandboxes:
        yield sandboxes


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Makes room for a test that starts a sandbox of its own."""
    try:
        return (yield)
    finally:
        sandboxes = item.funcargs.get("sandboxes")
        if sandboxes and nextitem and "sandboxes" not in nextitem.fixturenames:
            sandboxes.close()


@pytest.fixture
def platform(sandboxes, scheduler, changes):
    """Deployed, with no job and no node."""
    sandbox = sandboxes(scheduler)
    sandbox.begin(changes)
    yield sandbox
    sandbox.end()


@pytest.fixture
def neighbour(platform):
    """Someone else's GPU pool and Deployment, which were there before the platform."""
    return platform.neighbour


@pytest.fixture(params=[True, False], ids=["safeguard-on", "safeguard-off"])
def safeguard(request):
    """The scenario's outcome must equal this: it holds with the safeguard, and fails without."""
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report, platform = (yield), item.funcargs.get("platform")
    if call.when == "call" and report.failed and platform and platform.cluster:
        report.sections.append(("the sandbox", "\n".join(platform.state())))
    return report
