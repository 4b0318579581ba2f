from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
REPORTED_FAILURES = ROOT / "tests/data/reported_failures"
SANDBOX_STACK = ROOT / "stacks/Pulumi.sandbox.yaml"
STRANGERS_FILES = ROOT / "tests/data/strangers_files"
