import pytest

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import all_programs
from tests.live.neighbour import Neighbour
from tests.live.platform import Platform


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    home, programs = SandboxHome(tmp_path_factory.mktemp("live")), all_programs()
    with lifecycle.started(home, programs):
        yield Platform(home, programs)


@pytest.fixture(scope="session")
def neighbour(sandbox):
    """Someone else's GPU pool and Deployment, which were there before the platform."""
    return Neighbour(sandbox)


@pytest.fixture
def platform(sandbox, neighbour):
    """Deployed, with no job and no node."""
    sandbox.begin()
    yield sandbox
    sandbox.end()


@pytest.fixture(params=[True, False], ids=["safeguard-on", "safeguard-off"])
def safeguard(request):
    """The scenario's outcome must equal this: it holds with the safeguard, and fails without."""
    return request.param
