"""Gathering the objects in files and folders."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pulumi_batchml.analysis.releases import installed_by
from pulumi_batchml.kube.inventory import Entry, FixedPlace
from pulumi_batchml.kube.manifests import looks_like_manifests, read_entries
from pulumi_batchml.kube.objects import KeyPath, dig
from pulumi_batchml.kube.source import (
    SUFFIXES,
    UNRENDERED,
    FileError,
    Source,
    all_files_under,
    read_source,
)
from pulumi_batchml.model.plan import Chart

_HELM_ACTION = re.compile(r"\{\{-?\s*(?:\$?\.(?:Values|Release|Chart)\b|(?:include|template|tpl) )")
# These hold other programs' text, templates included.
_HOLD_TEXT = ("ConfigMap", "Secret", "CustomResourceDefinition", "HelmRelease", "Application")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
_RENDERED_RELEASE = re.compile(
    r"# Release/(\S+) in namespace (\S+): chart (\S+) (\S+)\n((?:#  .*\n|#\n)*)"
)


@dataclass
class Inputs:
    """What was found, and what was not."""

    entries: list[Entry] = field(default_factory=list)
    problems: list[FileError] = field(default_factory=list)
    refused: dict[Entry, Exception] = field(default_factory=dict)
    """Jobs that could not be prepared."""
    files: int = 0
    """Those that held objects, or should have."""
    skipped: int = 0

    def add_path(self, path: str, exclude: Sequence[str] = ()) -> None:
        if path != "-" and Path(path).is_dir():
            try:
                self._add_folder(Path(path), exclude)
            except FileError as error:
                self.problems.append(error)
        elif _is_excluded(Path(path), exclude):
            self.skipped += 1
        else:
            self._add_file(path, is_named=True)

    def _add_folder(self, folder: Path, exclude: Sequence[str]) -> None:
        files = all_files_under(folder)
        patches = {
            patch for file in files if file.name in _KUSTOMIZATIONS for patch in _patches(file)
        }
        for file in files:
            is_patch = bool(patches) and file.resolve() in patches
            if file.suffix.lower() not in SUFFIXES or is_patch or _is_excluded(file, exclude):
                self.skipped += 1
            else:
                self._add_file(str(file), is_named=False)

    def _add_file(self, file: str, is_named: bool) -> None:
        found: list[Entry | FileError] = []
        try:
            source = read_source(file)
            if is_named or looks_like_manifests(source):
                found = list(_objects(source))
        except FileError as error:
            is_other_data = (
                error.line and not is_named and b"apiVersion" not in Path(file).read_bytes()
            )
            found = [] if is_other_data else [error]
        self.entries += [one for one in found if isinstance(one, Entry)]
        self.problems += [one for one in found if isinstance(one, FileError)]
        self.files += bool(found)
        self.skipped += not found


def read_inputs(paths: Sequence[str], exclude: Sequence[str] = ()) -> Inputs:
    inputs = Inputs()
    resolved = {path: Path(path).resolve() for path in paths}
    folders = {place for place in resolved.values() if place.is_dir()}
    seen: set[Path] = set()
    for path, place in resolved.items():
        # A file that is reached twice would clash with itself.
        is_listed = place.suffix.lower() in SUFFIXES or place in folders
        is_reached = is_listed and any(_is_reached(place, folder) for folder in folders)
        if path == "-" or not (place in seen or (is_reached and place.exists())):
            inputs.add_path(path, exclude)
        seen.add(place)
    return inputs


def _is_reached(place: Path, folder: Path) -> bool:
    return folder in place.parents and all(p[0] != "." for p in place.relative_to(folder).parts)


def _objects(source: Source) -> Iterator[Entry | FileError]:
    yield from _rendered_releases(source)
    may_be_template = "{{" in source.text and _HELM_ACTION.search(source.text)
    for found in read_entries(source):
        if may_be_template and isinstance(found, Entry) and found.kind[1] not in _HOLD_TEXT:
            path = next(_template_paths(found.value, ()), None)
            if path is not None and found.place:
                found = FileError(source.name, found.place.line(path), UNRENDERED)
        yield found


def _template_paths(value: Any, path: KeyPath) -> Iterator[KeyPath]:
    """Inside quotes, a Helm action is still valid YAML."""
    if isinstance(value, str) and _HELM_ACTION.search(value):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _template_paths(item, (*path, key))


def _rendered_releases(source: Source) -> Iterator[Entry | FileError]:
    """The releases that `batchml render` prints as comments before its objects."""
    position = 0
    while match := _RENDERED_RELEASE.match(source.text, position):
        line = source.text.count("\n", 0, position) + 1
        values = _plain_value(re.sub(r"(?m)^#", "", match[5]))
        if isinstance(values, dict):
            chart = Chart(match[1], match[2], match[3], None, match[4], values)
            yield from installed_by(chart, FixedPlace(source.name, line))
        else:
            yield FileError(source.name, line, f"the values of Release/{match[1]} are not YAML")
        position = match.end()


def _patches(kustomization: Path) -> Iterator[Path]:
    """A patch looks like an object, but holds only a part of one."""
    try:
        config = _plain_value(read_source(kustomization).text)
    except FileError:
        return
    for key in ("patches", "patchesStrategicMerge"):
        for patch in listed if isinstance(listed := dig(config, key), list) else ():
            if isinstance(name := dig(patch, "path") or patch, str) and name.isprintable():
                yield (kustomization.parent / name).resolve()


def _plain_value(text: str) -> Any:
    from pulumi_batchml.kube.documents import parse_documents

    try:
        return next((document.value for document in parse_documents(Source("", text))), None)
    except FileError:
        return None


def _is_excluded(file: Path, patterns: Sequence[str]) -> bool:
    """By its path or its name, or by those of a folder that it is in."""
    names = (
        [name for path in (file, *file.parents) for name in (path.as_posix(), path.name)]
        if patterns
        else []
    )
    return any(fnmatch.filter(names, Path(pattern).as_posix()) for pattern in patterns)
