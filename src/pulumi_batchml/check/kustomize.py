"""What a kustomization refers to, and what it builds."""

import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pulumi_batchml.core.kube.documents import first_value, parse_documents
from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.source import FileError, Source, read_source

NAMES = ("kustomization.yaml", "kustomization.yml")
_PATCHES = ("patches", "patchesStrategicMerge", "patchesJson6902")
_REWRITE = ("namespace", "namePrefix", "nameSuffix", "replacements", "transformers", "components")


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


def changed_by(overlays: Sequence[Path], entries: Sequence[Entry]) -> dict[Place | None, bool]:
    """The places of the objects that they may change, and whether a patch aims at that one."""
    changed: dict[Place | None, bool] = {}
    by_file: dict[Path, list[Entry]] = {}
    for entry in entries if overlays else ():
        file = Path(entry.place.file if entry.place else "")
        by_file.setdefault(file.resolve(), []).append(entry)
    for overlay in overlays:
        config = _config(overlay)
        aims = list(_aims(overlay, config))
        rewrites = any(config.get(key) for key in _REWRITE)
        for file in sources_of(overlay) if aims or rewrites else ():
            for entry in by_file.get(file, ()):
                is_aimed_at = any(_is_aimed_at(entry, aim) for aim in aims)
                if is_aimed_at or rewrites:
                    changed[entry.place] = is_aimed_at or changed.get(entry.place, False)
    return changed


def _aims(overlay: Path, config: Manifest) -> Iterator[Manifest]:
    """Each patch's target. One that cannot be told may be anything."""
    for patch in _items(config, _PATCHES):
        if isinstance(target := dig(patch, "target"), dict):
            yield target
            continue
        text = str(dig(patch, "patch") or dig(patch, "path") or patch)
        try:
            source = Source("", text) if "\n" in text else read_source(overlay.parent / text)
            objects = [one.value for one in parse_documents(source)]
        except (FileError, ValueError):  # The last is a name with a null byte.
            objects = [None]
        yield from ({"kind": dig(o, "kind"), "name": dig(o, "metadata", "name")} for o in objects)


def _is_aimed_at(entry: Entry, aim: Manifest) -> bool:
    """A name may be a regular expression."""
    name = str(aim.get("name") or "*")
    is_named = name == entry.name or not re.fullmatch(r"[\w.-]+", name)
    return is_named and aim.get("kind") in (None, entry.kind[1])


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
    for item in _items(_config(kustomization), keys):
        if isinstance(name := dig(item, "path") or item, str) and name.isprintable():
            yield (kustomization.parent / name).resolve()


def _items(config: Manifest, keys: tuple[str, ...]) -> list[Any]:
    return [item for key in keys if isinstance(config.get(key), list) for item in config[key]]


def _config(kustomization: Path) -> Manifest:
    try:
        config = first_value(read_source(kustomization))
    except FileError:
        return {}
    return config if isinstance(config, dict) else {}
