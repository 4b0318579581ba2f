"""Where executed pods keep their files."""

from pathlib import Path

from pulumi_batchml.locations import SandboxHome


def kubelet_folder(home: SandboxHome) -> Path:
    return home.run / "execution"


def volume_folder(home: SandboxHome, namespace: str, claim: str) -> Path:
    """What a claim holds, for all pods. It outlasts the sandbox's processes."""
    folder = home.root / "volumes" / namespace / claim
    folder.mkdir(parents=True, exist_ok=True)
    return folder
