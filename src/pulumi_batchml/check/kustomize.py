"""What a kustomization refers to, and what it builds."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from pulumi_batchml.core.kube.documents import first_value
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.source import FileError, Source, read_source

NAMES = ("kustomization.yaml", "kustomization.yml")
_PATCHES = ("patches", "patchesStrategicMerge")


def patches_of(kustomization: Path) -> Iterator[Path]:
    """A patch looks like an object, but holds only a part of one."""
    return _listed(kustomization, _PATCHES)


def in_folder(folder: Path) -> Path:
    if found := next((folder / name for name in NAMES if (folder / name).is_file()), None):
        return found
    raise FileError(str(folder), None, f"has no {NAMES[0]}; list it under paths instead")


def sources_of(kustomization: Path) -> set[Path]:
    """The files that it is built from, itself and its bases' included."""
    found, waiting = set(), [kustomization.resolve()]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            if path.name in NAMES:
                waiting += _listed(path, ("resources", "bases", "components", *_PATCHES))
            waiting += [path / name for name in NAMES if (path / name).is_file()]
    return found


def built(kustomization: Path) -> Source:
    name = str(kustomization)
    command = ["kubectl", "kustomize", str(kustomization.parent.absolute())]
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    except FileNotFoundError:
        raise FileError(name, None, "is built with kubectl; put that on the PATH") from None
    if done.returncode:
        raise FileError(name, None, f"kubectl kustomize refuses it: {done.stderr.strip()}")
    return Source(name, done.stdout)


def _listed(kustomization: Path, keys: tuple[str, ...]) -> Iterator[Path]:
    try:
        config = first_value(read_source(kustomization))
    except FileError:
        return
    for key in keys:
        for item in listed if isinstance(listed := dig(config, key), list) else ():
            if isinstance(name := dig(item, "path") or item, str) and name.isprintable():
                yield (kustomization.parent / name).resolve()
