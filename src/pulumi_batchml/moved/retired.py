"""What stands for the parts of release 0.1.0 whose work the gate does now."""

from typing import NoReturn


def by_the_gate(*_: object, **__: object) -> NoReturn:
    """They ran in the reconciler's pod, or wrote checks for it, and no program had use for them."""
    raise NotImplementedError(
        "the gate does this now, on every scheduler\n  fix: remove the call; see docs/quota-gate.md"
    )
