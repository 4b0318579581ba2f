import os
import socket
import subprocess
import sys

import pytest
import urllib3
from hypothesis import settings

from pulumi_batchml.kube.api import KubeApi
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.support.paths import SHARED
from tests.support.waiting import wait_for

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None
)
settings.load_profile("seeded")

# Tests reach package managers and loopback, and never the user's cluster.
os.environ["BATCHML_OFFLINE"] = "1"
os.environ["KUBECONFIG"] = os.devnull
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


# Workers take groups of live tests in this order, so that the long ones do not end the run.
LIVE_ORDER = (
    "federation",
    "data",
    "busy",
    "test_gangs_start",
    "test_safe_change",
    "test_node_lives",
    ...,  # Any other.
    "test_quotas",
    "recovery",
    "test_never_evicts",
    "test_guest",
    "test_training_pools",
    "test_pulumi",
    "test_guard_for_yunikorn",
    "test_lifecycle",
    "test_demo",
    "test_yunikorn",
)
# These never wait. In a row they take about one processor, and leave the other to the sandboxes.
BUSY = ("test_provider", "test_policy_pack", "test_programs", "test_states")
# CI has no time for these. Most are the runs with a safeguard off, which show that a test can fail.
SLOW = (
    "test_prod_applies_to_moto_and_leaves_nothing_behind",
    "test_up_status_down_and_open_ports[host]",
    "test_a_yaml_program_builds_components_through_the_plugin",
    "test_described_instance_type_launches",
    "test_a_node_that_is_due_for_maintenance_waits_for_its_gang",
    "test_a_node_that_fails_its_status_check_is_replaced_under_its_gang",
    "test_gang_is_evicted_with_the_safeguards_off",
    "test_gang_starts_once_pulumi_up_raises_the_limit[safeguard-off",
    "test_gangs_run_again_after_losing_a_node[safeguard-off",
    "test_backlog_does_not_delay_another_team[safeguard-off",
)


def live_group(item):
    """The one that it names; else its file, or its folder of files that share a stack."""
    if named := item.get_closest_marker("group"):
        return named.args[0]
    together = item.path.parent if item.path.parent.match("live/*") else item.path
    return "busy" if together.stem in BUSY else together.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes whole groups, Volcano's first, so that it deploys less often."""
    places = {}
    for item in filter(lambda item: item.get_closest_marker("live"), items):
        if item.name.startswith(SLOW):
            item.add_marker(pytest.mark.slow)
        group = live_group(item)
        scheduler = item.callspec.params.get("scheduler") if hasattr(item, "callspec") else None
        later = "" if scheduler in (None, "volcano") else f"-{scheduler}"
        item.add_marker(pytest.mark.xdist_group(group + later))
        places[item] = (later, LIVE_ORDER.index(group if group in LIVE_ORDER else ...), group)
    items.sort(key=lambda item: places.get(item, ()))


def shared_folder(name):
    folder = SHARED / name
    if not folder.is_dir():
        assert not os.environ.get("CI"), f"CI needs the test data in {folder}"
        pytest.skip(f"the test data is not in {folder}")
    return folder


@pytest.fixture(scope="session")
def upstream():
    return shared_folder("upstream")


@pytest.fixture(scope="session")
def cases():
    return shared_folder("cases")


@pytest.fixture(scope="session")
def bare_home(tmp_path_factory):
    """A sandbox with Kubernetes alone."""
    home = SandboxHome(tmp_path_factory.mktemp("bare"))
    with lifecycle.started(home, control_plane_programs()):
        yield home


@pytest.fixture(scope="session")
def bare_api(bare_home):
    return KubeApi(bare_home.kubeconfig)


@pytest.fixture(scope="session")
def moto_server():
    """Its address. It is a process of its own, since it holds AWS's managed policies in memory."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={port}"]
    settings = os.environ | {
        "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
        "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=settings, **quiet) as server:

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_for(listens, "moto")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture
def moto(moto_server, monkeypatch):
    """An empty account, at which every AWS client points."""
    urllib3.request("POST", f"{moto_server}/moto-api/reset", timeout=60)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": moto_server,
        "ACCESS_KEY_ID": "testing",
        "SECRET_ACCESS_KEY": "testing",
        "DEFAULT_REGION": "us-west-2",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return moto_server
