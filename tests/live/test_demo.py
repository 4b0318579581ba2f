import subprocess
import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.live


def test_demo_tells_the_whole_story():
    done = subprocess.run(
        [sys.executable, "tools/demo.py"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    story = [
        "fix:",
        "llama: queued",
        "nodes launched",
        "all 4 ranks",
        "llama: finished",
        "zero nodes",
    ]
    places = [done.stdout.index(part) for part in story]
    assert places == sorted(places)
