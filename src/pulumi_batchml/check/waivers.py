"""The waivers of a repository, which hold wherever in it the rules run."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulumi_batchml.check.rules.finding import Finding
    from pulumi_batchml.check.settings import Waiver

SETTINGS_FILE = Path(".batchml.yaml")


def waivers_for(folder: Path) -> tuple["Waiver", ...]:
    """From the settings in that folder, or else the nearest above it in its repository."""
    for one in (folder := folder.resolve(), *folder.parents):
        if (one / SETTINGS_FILE).is_file():
            from pulumi_batchml.check.settings import load_settings  # Slow, and seldom needed.

            return load_settings(one / SETTINGS_FILE).waivers
        if (one / ".git").exists():
            break
    return ()


def unwaived(warnings: Iterable["Finding"], folder: Path) -> list["Finding"]:
    waivers = waivers_for(folder)
    return [one for one in warnings if not any(waiver.covers(one) for waiver in waivers)]
