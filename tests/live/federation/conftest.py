import pytest

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import federation
from tests.live.federation.fleet import LiveFleet
from tools.demo_federation import example_stack


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """A real Karmada and two members, each set up by pulumi up."""
    home, stack = SandboxHome(tmp_path_factory.mktemp("fleet")), example_stack()
    with federation.started(home, stack):
        federation.engine(home).up(stack)
        yield LiveFleet(home)


@pytest.fixture
def fleet(deployed):
    yield deployed
    deployed.remove_jobs()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and report.failed and (fleet := item.funcargs.get("fleet")):
        report.sections.append(("the control plane", "\n".join(fleet.state())))
    return report
