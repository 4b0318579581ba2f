"""What a container sees in place of an image: this machine's files, which it cannot change.

Its root is a folder of its own, into which the machine's folders are bound. Where a mount needs
a path that the machine lacks, the folder above is the container's too, and its entries are bound
one by one. So nothing is made on the machine.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pulumi_batchml.sandbox.execution.settings import Settings
from pulumi_batchml.sandbox.execution.volumes import Mount

_ROOT = Path("/")
# These start empty, but for the entries that hold the user's programs or working folder.
_PRIVATE = (Path("/tmp"), Path("/run"), Path("/var/tmp"))
_FROM_BWRAP = (Path("/proc"), Path("/dev"))
_CREDENTIALS = (".aws", ".kube", ".ssh")


def lay_out(
    root: Path, files: Mapping[str, str], mounts: Sequence[Mount], settings: Settings
) -> list[str]:
    """Fills `root`, with `files` among it, and returns bubblewrap's arguments."""
    mounts = [Mount(one.source, _real(one.target), one.read_only) for one in mounts]
    mounts.sort(key=lambda mount: len(Path(mount.target).parts))
    own = {Path(name) for name in files} | {Path(mount.target) for mount in mounts}
    needed = [*settings.path.split(os.pathsep), settings.folder, sys.prefix, sys.base_prefix]
    kept = {Path(form) for path in needed for form in (path, _real(path))}
    new = [*map(Path, files), *(path for path in own if not os.access(path, os.F_OK)), *_PRIVATE]
    opened = {above for path in new for above in path.parents} | set(_PRIVATE)

    def bound(folder: Path) -> Iterator[str]:
        (root / folder.relative_to(_ROOT)).mkdir(exist_ok=True)
        for entry in _entries(folder, kept):
            if entry in own or entry in _FROM_BWRAP:
                continue
            if entry.is_symlink():
                (root / entry.relative_to(_ROOT)).symlink_to(entry.readlink())
            elif entry in opened:
                yield from bound(entry)
            else:
                yield from ("--ro-bind-try", str(entry), str(entry))

    root.mkdir(parents=True)
    arguments = ["--bind", str(root), "/", *bound(_ROOT), "--proc", "/proc", "--dev", "/dev"]
    for private in _PRIVATE:
        (root / private.relative_to(_ROOT)).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (file := root / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)
    if not any(Path(name).is_relative_to(settings.folder) for name in files):  # Such as "/".
        arguments += ["--bind", settings.folder, settings.folder]
    for name in _CREDENTIALS:
        if (secret := Path(settings.user_home, name)).is_dir():
            arguments += ["--tmpfs", _real(secret)]
    for mount in mounts:
        arguments += ["--bind", str(mount.source), mount.target]
    # Last, since a mount may need a folder inside another.
    return arguments + [w for one in mounts if one.read_only for w in ("--remount-ro", one.target)]


def has_folder(path: str, mounts: Sequence[Mount]) -> bool:
    """Whether a container with those mounts has it, or can make it."""
    in_volume = any(Path(path).is_relative_to(mount.target) for mount in mounts)
    return in_volume or os.access(path, os.X_OK)


def _entries(folder: Path, kept: set[Path]) -> list[Path]:
    if folder in _PRIVATE:
        inside = (path.relative_to(folder) for path in kept if folder in path.parents)
        return sorted({folder / path.parts[0] for path in inside})
    try:
        return sorted(folder.iterdir())
    except OSError:  # Such as /root.
        return []


def _real(path: str | Path) -> str:
    """With no link above it. /var/run, for one, leads to /run."""
    folder, name = (path, "") if os.access(f"{path}/", os.F_OK) else os.path.split(path)
    return str(Path(os.path.realpath(folder), name))
