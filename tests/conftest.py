import os

import pytest
from hypothesis import settings

from pulumi_batchml.kube.api import KubeApi
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.support.paths import SHARED

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None
)
settings.load_profile("seeded")

# Tests reach package managers and loopback, and never the user's cluster.
os.environ["BATCHML_OFFLINE"] = "1"
os.environ["KUBECONFIG"] = os.devnull
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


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
