"""Checking each of the clusters that the settings name, and then the files that are in none."""

import glob
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pulumi_batchml.check import kustomize
from pulumi_batchml.check.analysis.snapshot import Complete
from pulumi_batchml.check.bearing import is_job
from pulumi_batchml.check.belonging import identity_of
from pulumi_batchml.check.inputs import Inputs, file_of, objects_of
from pulumi_batchml.check.report import Report, check
from pulumi_batchml.check.repository import check_loose, merged
from pulumi_batchml.check.settings import Cluster
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace
from pulumi_batchml.core.kube.source import FileError
from pulumi_batchml.errors import InputError


def check_clusters(
    inputs: Inputs,
    clusters: Mapping[str, Cluster],
    root: Path,
    complete: Complete,
    gang_pools: Collection[str],
) -> Report:
    """Paths start at `root`. A file that was named, and is in no cluster, goes to each."""
    found = {file: Path(file).resolve() for file in inputs.given}
    layers = {name: _layers(one, root, found) for name, one in clusters.items()}
    used = {file for own in layers.values() for _, files in own for file in files}
    guests = {file for file, given in inputs.given.items() if given in (file, "-")} - used
    parts = []
    for name, own in layers.items():
        if not any(files for _, files in own):
            continue
        overlays = clusters[name].kustomize
        stack = [
            _built(root / path) if path in overlays else _part(inputs, files.__contains__)
            for path, files in own
            if files
        ]
        is_whole = all(files for _, files in own)
        known = Complete.EVERYTHING if clusters[name].complete else complete
        stacked = _stacked([*stack, _part(inputs, guests.__contains__)])
        part = check(stacked, known if is_whole else Complete.NOTHING, gang_pools)
        part.findings = [replace(one, clusters=(name,)) for one in part.findings]
        part.verdicts = [replace(one, cluster=name) for one in part.verdicts]
        parts.append(part)
    used |= guests if parts else set()
    rest = _part(inputs, lambda file: file not in used)
    return merged([*parts, check_loose(rest, gang_pools)], inputs, gang_pools)


def _layers(cluster: Cluster, root: Path, found: Mapping[str, Path]) -> list[tuple[str, set[str]]]:
    """Each overlay and path, with those of its files that were found."""
    layers = []
    for folder in cluster.kustomize:
        top = kustomize.in_folder(root / folder)
        sources = kustomize.sources_of(top) if top.resolve() in found.values() else ()
        layers.append((folder, {file for file, path in found.items() if path in sources}))
    for pattern in cluster.paths:
        named = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 - It may be absolute.
        if not (tops := {(root / name).resolve() for name in named}):
            raise InputError(
                f"{pattern}, among the paths of a cluster, matches no file\n"
                "  fix: correct it; it starts at the folder of the settings"
            )
        files = {file for file, path in found.items() if tops.intersection((path, *path.parents))}
        layers.append((pattern, files))
    return layers


def _part(inputs: Inputs, holds: Callable[[str], bool]) -> Inputs:
    return Inputs(
        [entry for entry in inputs.entries if holds(file_of(entry))],
        [error for error in inputs.problems if holds(error.file)],
        [error for error in inputs.templates if holds(error.file)],
        [overlay for overlay in inputs.overlays if holds(str(overlay))],
        inputs.overlaid,
        given=inputs.given,
    )


def _built(folder: Path) -> Inputs:
    """No file holds the lines of what was built, so its objects are placed at the overlay."""
    top = kustomize.in_folder(folder)
    try:
        found = list(objects_of(kustomize.built(top)))
    except FileError as error:
        found = [error]
    entries = [Entry(one.value, FixedPlace(str(top), 1)) for one in found if isinstance(one, Entry)]
    errors = [FileError(str(top), None, one.problem) for one in found if isinstance(one, FileError)]
    return Inputs(entries, errors)


def _stacked(layers: Sequence[Inputs]) -> Inputs:
    """An object replaces those of its name in the layers before, unless it is a job."""
    whole = Inputs()
    for layer in layers:
        later = {identity_of(entry) for entry in layer.entries if not is_job(entry)}
        whole.entries = [e for e in whole.entries if identity_of(e) not in later] + layer.entries
        whole.problems += layer.problems
        whole.templates += layer.templates
        whole.overlays += layer.overlays
    whole.overlaid = kustomize.changed_by(whole.overlays, whole.entries)
    return whole
