from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "examples"
SANDBOX_STACK = ROOT / "stacks/Pulumi.sandbox.yaml"
