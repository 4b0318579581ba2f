import shutil

import pytest

from pulumi_batchml.sandbox import execution
from tests.live.training.execution import OWN_PATH, Executing
from tools.frameworks import path_with


@pytest.fixture
def framework():
    """A module may name one of tools/frameworks.py. Unset, pods get the tests' own Python."""


@pytest.fixture
def executing(platform, framework, tmp_path):
    """The platform, where pods that are marked as `executed` run, in `tmp_path`."""
    execution.enable(platform.home, path_with(framework) if framework else OWN_PATH, tmp_path)
    shutil.rmtree(platform.home.root / "volumes", ignore_errors=True)
    return Executing(platform)
