from contextlib import ExitStack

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


@pytest.fixture(scope="session")
def sandboxes(tmp_path_factory):
    """Gives each scheduler's sandbox, which starts when it is first asked for."""
    started = {}

    def sandbox_for(scheduler):
        if scheduler not in started:
            if scheduler == "yunikorn" and (reason := why_unavailable(scheduler)):
                pytest.skip(reason.splitlines()[0])
            home, programs = SandboxHome(tmp_path_factory.mktemp("live")), all_programs()
            running.enter_context(lifecycle.started(home, programs))
            started[scheduler] = platform = Platform(home, programs, scheduler)
            platform.neighbour = Neighbour(platform)
        return started[scheduler]

    with ExitStack() as running:
        yield sandbox_for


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
    report = yield
    if call.when == "call" and report.failed and (platform := item.funcargs.get("platform")):
        report.sections.append(("the sandbox", "\n".join(platform.state())))
    return report
