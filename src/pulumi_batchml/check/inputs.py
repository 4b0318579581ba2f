"""Gathering the objects in files and folders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_batchml.check.folders import candidates_in, is_excluded, without_repeats
from pulumi_batchml.check.helm import has_actions, rendered_releases, unless_template
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.manifests import looks_like_manifests, read_entries
from pulumi_batchml.core.kube.source import FileError, Source, read_source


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

    def add_folder(self, folder: Path, exclude: Sequence[str]) -> None:
        try:
            files, others = candidates_in(folder, exclude)
        except FileError as error:
            self.problems.append(error)
            return
        self.skipped += others
        for file in files:
            self.add_file(str(file), is_named=False)

    def add_file(self, file: str, is_named: bool) -> None:
        found: list[Entry | FileError] = []
        try:
            source = read_source(file)
            if is_named or looks_like_manifests(source.text):
                found = list(_objects(source))
        except FileError as error:
            found = [error] if is_named or not error.line or _is_damaged_manifest(file) else []
        self.entries += [one for one in found if isinstance(one, Entry)]
        self.problems += [one for one in found if isinstance(one, FileError)]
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
    return inputs


def _objects(source: Source) -> Iterator[Entry | FileError]:
    yield from rendered_releases(source)
    may_be_template = has_actions(source)
    for found in read_entries(source):
        yield unless_template(found) if may_be_template and isinstance(found, Entry) else found


def _is_damaged_manifest(file: str) -> bool:
    return looks_like_manifests(read_source(file, errors="replace").text)
