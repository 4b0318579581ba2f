"""Pulumi states as each release left them, in states/. `./dev pin state` writes this release's."""

import json
import tempfile
from importlib import metadata
from pathlib import Path

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import load_stack
from tests.support.builders import write_stack
from tests.support.outputs import json_in

STATES = Path(__file__).with_name("states")
SANDBOX = "<sandbox>"

# With no operator, whose CRDs would be copied into the state.
_CONFIG = {
    "cluster": {"name": "kept", "mode": "sandbox", "kubernetesVersion": "1.34"},
    "priorities": {"urgent": 1000},
    "pools": {
        "h100": {"instanceTypes": ["p5.48xlarge"], "maxNodes": 8},
        "cpu": {"instanceTypes": ["m6i.4xlarge"], "maxNodes": 2, "sharedBy": ["research"]},
    },
    "teams": {"research": {"quota": {"h100": 8}}},
}
_LONGEST_TEXT = 400
_OF_THIS_MACHINE = ("managedFields", "sourcePosition", "plugins")


def _scrubbed(value, key=None):
    """Without keys, certificates and programs. That makes updates, which must not replace."""
    if isinstance(value, dict):
        return {k: _scrubbed(v, k) for k, v in value.items() if k not in _OF_THIS_MACHINE}
    if isinstance(value, list):
        return [_scrubbed(item) for item in value]
    if key == "plaintext":
        return json.dumps(_scrubbed(json.loads(value)))
    is_long = isinstance(value, str) and len(value) > _LONGEST_TEXT and not value.startswith("urn:")
    return "bGVmdCBvdXQ=" if is_long else value


def main(folder):
    home, programs = SandboxHome(folder), all_programs()
    with lifecycle.started(home, programs):
        engine = Engine(home, programs)
        engine.up(load_stack(write_stack(folder / "Pulumi.kept.yaml", _CONFIG)))
        state = json_in(engine.check(engine.run(["stack", "export", "--show-secrets"])).output)
    text = json.dumps({"platform": _CONFIG, "state": _scrubbed(state)}, separators=(",", ":"))
    STATES.mkdir(exist_ok=True)
    with (STATES / f"{metadata.version('pulumi-batchml')}.json").open("x") as file:
        file.write(text.replace(str(folder), SANDBOX).replace('{"urn":', '\n{"urn":') + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
