"""Gathering the objects in files and folders."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_batchml.check.argo import created_by
from pulumi_batchml.check.folders import is_excluded, listing_of, without_repeats
from pulumi_batchml.check.helm import has_actions, rendered_releases, unless_template
from pulumi_batchml.check.kustomize import changed_by
from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.manifests import looks_like_manifests, read_entries
from pulumi_batchml.core.kube.source import STDIN, UNRENDERED, FileError, Source, read_source

# An object's keys start at the margin, or the whole file is indented, JSON or a list.
_KEY_AT_MARGIN = re.compile(r"""^(?:- )?["']?(?:kind|metadata)\b""", re.MULTILINE)
_INDENTED_OBJECT = re.compile(
    r"""(?:#.*\n|---\n|\n)*(?:[ \t\[]|\{(?![{%]))(?s:.*?)api[Vv]ersion\W+(?:[\w.-]+/)?v\d"""
)


@dataclass
class Inputs:
    """What was found, and what was not."""

    entries: list[Entry] = field(default_factory=list)
    problems: list[FileError] = field(default_factory=list)
    templates: list[FileError] = field(default_factory=list)
    """Unrendered documents that were found in a folder, and not asked for by name."""
    overlays: list[Path] = field(default_factory=list)
    """The kustomizations that were found."""
    overlaid: Mapping[Place | None, bool] = field(default_factory=dict)
    """The places of the objects that those may change, and whether a patch aims at each."""
    refused: dict[Entry, Exception] = field(default_factory=dict)
    """Jobs that could not be prepared."""
    given: dict[str, str] = field(default_factory=dict)
    """By file, the path that it was found under."""
    files: int = 0
    """Those that held objects, or should have."""
    skipped: int = 0

    @property
    def counts(self) -> dict[str, int]:
        objects = len(self.entries) + len(self.refused)
        return {"files": self.files, "skipped": self.skipped, "objects": objects}

    def add_folder(self, folder: Path, exclude: Sequence[str]) -> None:
        try:
            listing = listing_of(folder, exclude)
        except FileError as error:
            self.problems.append(error)
            return
        self.skipped += listing.others
        for file in listing.manifests:
            self.add_file(str(file), is_named=False)
            self.given[str(file)] = str(folder)
        self.overlays += listing.overlays

    def add_file(self, file: str, is_named: bool) -> None:
        found = _found_in(file, is_named)
        for one in found:
            if isinstance(one, Entry):
                self.entries.append(one)
            else:
                is_template = one.problem == UNRENDERED and not is_named
                (self.templates if is_template else self.problems).append(one)
        self.files += bool(found)
        self.skipped += not found


def read_inputs(paths: Sequence[str], exclude: Sequence[str] = ()) -> Inputs:
    inputs = Inputs()
    for name in without_repeats(paths):
        if name != "-" and Path(name).is_dir():
            inputs.add_folder(Path(name), exclude)
        elif name != "-" and is_excluded(Path(name), exclude, Path(name)):
            inputs.skipped += 1
        else:
            inputs.add_file(name, is_named=True)
            inputs.given[STDIN if name == "-" else name] = name
    inputs.overlaid = changed_by(inputs.overlays, inputs.entries)
    return inputs


def file_of(entry: Entry) -> str:
    return entry.place.file if entry.place else ""


def objects_of(source: Source) -> Iterator[Entry | FileError]:
    yield from rendered_releases(source)
    may_be_template = has_actions(source)
    for found in read_entries(source):
        if may_be_template and isinstance(found, Entry):
            found = unless_template(found)
        yield found
        if isinstance(found, Entry):
            yield from created_by(found)


def _found_in(file: str, is_named: bool) -> list[Entry | FileError]:
    try:
        source = read_source(file)
    except FileError as error:
        return [error] if is_named or not error.line or _is_damaged_manifest(file) else []
    if not (is_named or looks_like_manifests(source.text)):
        return []
    found = list(objects_of(source))
    if is_named or any(isinstance(one, Entry) for one in found):
        return found
    is_meant = _KEY_AT_MARGIN.search(source.text) or _INDENTED_OBJECT.match(source.text)
    return found if is_meant else []


def _is_damaged_manifest(file: str) -> bool:
    return looks_like_manifests(read_source(file, errors="replace").text)
