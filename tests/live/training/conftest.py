import os
import shutil
import sys
from pathlib import Path

import pytest

from pulumi_batchml.sandbox import execution
from tests.live.training.execution import Executing
from tools.frameworks import path_with


@pytest.fixture
def framework():
    """A module may name one of tools/frameworks.py. Unset, pods get the tests' own Python."""


@pytest.fixture
def executing(platform, framework, tmp_path):
    """The platform, where pods that are marked as `executed` run, in `tmp_path`."""
    own = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    execution.enable(platform.home, path_with(framework) if framework else own, tmp_path)
    shutil.rmtree(platform.home.root / "volumes", ignore_errors=True)
    return Executing(platform)
